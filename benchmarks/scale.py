"""Each command on 100,000 and 1,000,000 made-up word problems, and on one core beside two. Start-up is included.

`run` is the oracle, `lower` writes verl's dataset, `audit` checks one encoding, and `publish` has no Harbor tasks.
Arguments name the commands to measure, which by default are all.
"""

import json
import random
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.measure import COMPENDIUM, cost_of, heading

COMMANDS = {
    "import": "import gsm8k {0}/rows.jsonl -o {0}/data",
    "lower": "lower {0}/data --target verl -o {0}/export",
    "grade": "grade {0}/data {0}/said.jsonl -o {0}/graded",
    "audit": "audit {0}/data --encoding boxed -o {0}/audit",
    "run": "run {0}/data --agent oracle -o {0}/run",
    "mix": "mix {0}/data -o {0}/mix",
    "publish": "publish {0}/data {0}/published --no-harbor",
}


def make_rows(folder: Path, count: int) -> None:
    dice, words = (
        random.Random(0),
        [f"{a}{b}{c}" for a in "bdfgklmnprstvz" for b in "aeiou" for c in ("nk", "lt", "rm", "sh", "pp")],
    )
    with (folder / "rows.jsonl").open("w") as rows, (folder / "said.jsonl").open("w") as said:
        for number in range(count):
            one, other = dice.randrange(11, 999), dice.randrange(11, 999)
            question = f"{' '.join(dice.choices(words, k=30))}. There are {one} and then {other} more. How many in all?"
            print(json.dumps({"question": question, "answer": f"Add them.\n#### {one + other}"}), file=rows)
            response = f"I add the two.\n\\boxed{{{one + other + number % 2}}}"
            print(json.dumps({"source_row": number, "encoding": "boxed", "response": response}), file=said)


def argv_of(command: str, folder: Path | str) -> list[str]:
    return [*COMMANDS[command].format(folder).split(), "-q"]


def on_more_cores() -> None:
    heading("Command, 50,000 tasks", "One core", "Two cores", "Ratio")
    with tempfile.TemporaryDirectory() as folder:
        make_rows(Path(folder), 50_000)
        for command in ("import", "lower", "grade", "audit"):
            one = cost_of(*argv_of(command, folder), cores=1).seconds
            subprocess.run(["rm", "-rf", f"{folder}/audit"], check=True)  # It would resume.
            two = cost_of(*argv_of(command, folder), cores=2).seconds
            print(f"| `{command}` | {one:.1f} s | {two:.1f} s | {one / two:.1f}× |", flush=True)


def seconds_to_resume(folder: Path) -> float:
    """From the command's start to its first new result, with a tenth of the run left."""
    shards = sorted((folder / "run" / "results").iterdir())
    for shard in shards[len(shards) * 9 // 10 :]:
        shard.unlink()
    start = time.monotonic()
    with subprocess.Popen([*COMPENDIUM, *argv_of("run", folder)], stderr=subprocess.DEVNULL) as resumed:
        while not any((folder / "run").glob("journal/*.jsonl")):
            assert resumed.poll() is None
            time.sleep(0.02)
        resumed.send_signal(signal.SIGINT)
        return time.monotonic() - start


def main(commands: list[str]) -> None:
    heading("Command", "100,000 tasks", "1,000,000", "Ratio", "CPU seconds", "Ratio", "Peak MB")
    with tempfile.TemporaryDirectory() as name:
        (small := Path(name, "small")).mkdir()
        (large := Path(name, "large")).mkdir()
        make_rows(small, 100_000)
        make_rows(large, 1_000_000)
        for command in dict.fromkeys(["import", *commands]):
            few, many = (cost_of(*argv_of(command, folder)) for folder in (small, large))
            times = f"{few.seconds:.0f} s | {many.seconds:.0f} s | {many.seconds / few.seconds:.1f}×"
            cpu = f"{few.cpu:.0f} and {many.cpu:.0f} | {many.cpu / few.cpu:.1f}×"
            print(f"| `{command}` | {times} | {cpu} | {many.megabytes:.0f} |", flush=True)
        if "run" in commands:
            size = sum(shard.stat().st_size for shard in (large / "run" / "results").iterdir())
            print(f"The run takes {size / 1e6:.0f} MB, and resumes in {seconds_to_resume(large):.1f} s.")
        for kept in (folder for folder in (large / "data", large / "mix") if folder.exists()):
            print(
                f"`show` of one task in {kept.name} takes {cost_of('show', kept, 'gsm8k-rows-876543').seconds:.1f} s."
            )


if __name__ == "__main__":
    main(sys.argv[1:] or list(COMMANDS))
