"""What an attempt costs under `--engine ray`: 8 samples of 25,000 GSM8K tasks, against a mock model with no delay.

The cluster is a head and two nodes of one core, on loopback. Start-up of the command and of Ray's workers is included.
"""

import os
import tempfile
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import psutil

from benchmarks.measure import COMPENDIUM, Cost, command, cost_of, mock_model
from benchmarks.rollouts import DATA

TASKS, SAMPLES = 25_000, 8
ATTEMPTS = TASKS * SAMPLES


def cpu_under(roots: list[psutil.Process]) -> dict[int, float]:
    seconds = {}
    for process in (one for root in roots for one in (root, *root.children(True))):
        with suppress(psutil.Error):
            seconds[process.pid] = sum(process.cpu_times()[:2])
    return seconds


def costs_of(argv: list[Any], nodes: list[psutil.Process]) -> tuple[Cost, float]:
    """The command's cost, and the nodes' CPU seconds. Ray's workers end with it, so they are read as it runs."""
    last = before = cpu_under(nodes)
    with ThreadPoolExecutor(1) as thread:
        own = thread.submit(cost_of, *argv)
        while wait([own], 0.2).not_done:
            last = last | cpu_under(nodes)
    return own.result(), sum(last.values()) - sum(before.values())


def main() -> None:
    # The first keeps Ray on loopback.
    os.environ.update(RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", RAY_AUTH_MODE="disabled", RAY_USAGE_STATS_ENABLED="0")
    from ray.cluster_utils import Cluster

    cluster = Cluster(True, head_node_args={"num_cpus": 0, "include_dashboard": False})
    try:
        for _ in range(2):
            cluster.add_node(num_cpus=1)
        os.environ["RAY_ADDRESS"], nodes = cluster.address, psutil.Process().children()
        with tempfile.TemporaryDirectory() as name, mock_model(DATA) as url:
            rows, data, run = (Path(name, part) for part in ("rows.jsonl", "data", "run"))
            rows.write_bytes(b"\n".join(islice(cycle(DATA.read_bytes().splitlines()), TASKS)))
            command(*COMPENDIUM, "import", "gsm8k", rows, "-o", data, "--json", "-q")
            launch = ["--model", "mock", "--base-url", url, "--encoding", "boxed", "-n", SAMPLES, "--engine", "ray"]
            own, theirs = costs_of(["run", data, "-o", run, *launch, "-q"], nodes)
            (seen,) = command(*COMPENDIUM, "report", run, "--json")[0]["runs"]
            assert (seen["attempts"], seen["statuses"]["graded"]) == (ATTEMPTS, ATTEMPTS), seen
    finally:
        cluster.shutdown()
    print(f"The nodes, Ray's own processes included: {ATTEMPTS / theirs:,.0f} attempts per CPU second.")
    print(f"The command: {ATTEMPTS / own.cpu:,.0f} per CPU second, and {own.megabytes:.0f} MB at its peak.")


if __name__ == "__main__":
    main()
