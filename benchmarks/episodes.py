"""A three-command episode in bubblewrap, beside the same task under stock Harbor in Docker, one at a time.

Our figure is the wall time of the whole command, with three calls to a scripted model. Harbor's is that of its trials
alone, at its fastest: no model, the tests in the agent's own container, and a stop with no grace.
"""

import json
import shutil
import statistics
import subprocess
import tempfile
import time
from datetime import datetime
from pathlib import Path

from benchmarks.measure import COMPENDIUM, command
from tests.support.needs import BASE_IMAGE
from tests.support.server import ModelServer
from tests.support.tasks import moves, tasks

EPISODES, TRIALS = 200, 5
COMMANDS = ("printf 'b\\na\\nb\\n' > words", "sort words | uniq -c > counts", "wc -l < counts > total")
INSTRUCTIONS, TEST = "Count the different words.", 'test "$(cat /app/total)" = 2'


def ours(folder: Path) -> float:
    dataset = tasks(folder, {"instructions": INSTRUCTIONS, "tests": {"test.sh": TEST}})
    launch = [*ModelServer(moves(*COMMANDS)).flags, "--binding", "bubblewrap", "-n", EPISODES, "--concurrency", 1]
    start = time.perf_counter()
    result, _ = command(*COMPENDIUM, "run", dataset, "-o", folder / "run", *launch, "--json", "-q")
    assert (result["attempts"], result["score"]) == (EPISODES, 1), result
    return (time.perf_counter() - start) / EPISODES


def theirs(folder: Path) -> float:
    files = {
        "task/instruction.md": INSTRUCTIONS,
        "task/task.toml": f'[environment]\ndocker_image = "{BASE_IMAGE}"\n',
        "task/solution/solve.sh": "\n".join(["#!/bin/bash", "mkdir -p /app; cd /app", *COMMANDS]),
        "task/tests/test.sh": f"#!/bin/bash\n{TEST}; echo $((! $?)) > /logs/verifier/reward.txt",
        "fast.yaml": "services: {main: {network_mode: none, stop_grace_period: 0s}}",
    }
    for path, text in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text)
    flags = f"-p task -a oracle -o jobs -k {TRIALS} -n 1 --extra-docker-compose fast.yaml -y -q".split()
    subprocess.run([shutil.which("harbor") or "harbor", "run", *flags], cwd=folder, check=True, capture_output=True)
    trials = [json.loads(path.read_text()) for path in folder.glob("jobs/*/*/result.json")]
    assert [trial["verifier_result"]["rewards"]["reward"] for trial in trials] == [1] * TRIALS
    spans = (datetime.fromisoformat(t["finished_at"]) - datetime.fromisoformat(t["started_at"]) for t in trials)
    return statistics.median(span.total_seconds() for span in spans)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        own, peer = ours(Path(folder)), theirs(Path(folder))
    print(f"| Seconds for a three-command episode | {own:.3f} | Harbor | {peer:.2f} | {peer / own:.1f}× |")


if __name__ == "__main__":
    main()
