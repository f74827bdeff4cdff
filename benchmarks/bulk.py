"""`import`, `mix` and `publish` beside another checkout: `python -m benchmarks.bulk FOLDER [TASKS]`.

Both run each command at the same moment, once, on the word problems of `scale.py`. Start-up and workers are included.
"""

import sys
import tempfile
from pathlib import Path

from benchmarks.against import cpu_of_each
from benchmarks.measure import ROOT, heading
from benchmarks.scale import make_rows

WORK = {
    "import": "import gsm8k ../rows.jsonl -o data",
    "mix": "mix data -o mix",
    "publish": "publish data published --no-harbor",
}


def main(other: str, tasks: str = "1000000") -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        make_rows(folder, int(tasks))
        sides = [(ROOT, folder / "ours"), (Path(other).resolve(), folder / "theirs")]
        for _, place in sides:
            place.mkdir()
        heading(f"Command, {int(tasks):,} tasks", "CPU seconds", "The other's", "Ratio")
        for command, line in WORK.items():
            ours, theirs = cpu_of_each(sides, line)
            print(f"| `{command}` | {ours:.0f} | {theirs:.0f} | {ours / theirs:.2f} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
