"""GSM8K rollouts per CPU second against a mock model, beside verifiers, Inspect and a bare HTTP loop.

Our figure is the whole command, start-up included. A peer's start-up is taken out: its figure is the difference between
a long run and a short one.
"""

import sys
import tempfile
from itertools import cycle, islice
from pathlib import Path
from typing import Any

from benchmarks.measure import COMPENDIUM, SHARED, command, compare, mock_model, peer

ROLLOUTS, CONCURRENCY = 20_000, 64
DATA = SHARED / "corpora" / "gsm8k" / "test.jsonl"


def ours(url: str, folder: Path) -> float:
    # As many specs as rollouts, so that no spec is read once and used many times.
    (folder / "rows.jsonl").write_bytes(b"\n".join(islice(cycle(DATA.read_bytes().splitlines()), ROLLOUTS)))
    command(*COMPENDIUM, "import", "gsm8k", folder / "rows.jsonl", "-o", folder / "dataset", "--json", "-q")
    launch = ["--model", "mock", "--base-url", url, "--encoding", "boxed", "--concurrency", CONCURRENCY, "--json", "-q"]
    result, cpu = command(*COMPENDIUM, "run", folder / "dataset", "-o", folder / "run", *launch)
    assert (result["attempts"], result["score"]) == (ROLLOUTS, 1), result
    return ROLLOUTS / cpu


def theirs(argv: list[Any], url: str, rollouts: int) -> float:
    command(*argv, DATA, url, 1, 1)  # Compiles its imports.
    _, start_up = command(*argv, DATA, url, CONCURRENCY, CONCURRENCY)
    result, cpu = command(*argv, DATA, url, rollouts + CONCURRENCY, CONCURRENCY)
    assert (result["rollouts"], result["accuracy"]) == (rollouts + CONCURRENCY, 1), result
    return rollouts / (cpu - start_up)


def main() -> None:
    peers = {
        "verifiers": (peer("verifiers", "peer_verifiers.py"), 1_000),
        "Inspect": (peer("inspect", "peer_inspect.py"), 1_000),
        "a bare aiohttp loop": ([sys.executable, SHARED / "tools" / "peer_bare.py"], ROLLOUTS),
    }
    with mock_model(DATA) as url, tempfile.TemporaryDirectory() as folder:
        rate = ours(url, Path(folder))
        for name, (argv, rollouts) in peers.items():
            compare("Rollouts", rate, name, theirs(argv, url, rollouts))


if __name__ == "__main__":
    main()
