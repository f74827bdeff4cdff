"""Rows read = specs + rejections. Attempts planned = result rows, each exactly once."""

import itertools
import signal
import subprocess
import sys
import threading

import pytest

import compendium
from tests.support.examples import EXAMPLES, import_example
from tests.support.files import sums, table
from tests.support.server import Raw, adds


@pytest.mark.parametrize("example", EXAMPLES)
def test_every_source_row(example, tmp_path):
    result = import_example(example, tmp_path / "dataset")
    rows = table(tmp_path / "dataset", "specs") + table(tmp_path / "dataset", "rejections")
    assert sorted(row["source_row"] for row in rows) == list(range(result["rows"]))


def test_every_attempt_across_faults(dataset, judge, serve, tmp_path):
    replies = itertools.cycle(["1", Raw(500), "1"])
    model = serve(lambda request: next(replies))
    launch = {
        "encoding": "all",
        "samples": 3,
        "limit": 2,
        "concurrency": 4,
        "retries": 0,
        **model.launch,
        **judge.running,
    }
    first = compendium.run(dataset, tmp_path / "run", **launch)
    model.script = lambda request: "1"
    second = compendium.run(dataset, tmp_path / "run", **launch)
    keys = [(row["lowering_id"], row["sample"]) for row in table(tmp_path / "run")]
    assert len(keys) == len(set(keys)) == first["attempts"]
    assert second["attempts"] - second["resumed"] == first["statuses"]["infra_error"] > 0
    assert second["statuses"]["infra_error"] == 0


@pytest.mark.parametrize(("ending", "code"), [(signal.SIGKILL, -9), (signal.SIGINT, 130)])
def test_every_attempt_across_a_kill(ending, code, serve, cli, tmp_path):
    halfway, killed = threading.Event(), threading.Event()

    def script(request):
        if len(model.requests) > 100:
            halfway.set()
            killed.wait()
        return adds(request)

    model = serve(script)
    argv = ["run", sums(tmp_path, 200), "-o", tmp_path / "run", "--concurrency", "8", *model.flags]
    with subprocess.Popen([sys.executable, "-m", "compendium", *argv]) as process:
        assert halfway.wait(60)
        process.send_signal(ending)
        assert process.wait(60) == code
    killed.set()
    assert "UNFINISHED" in cli("report", tmp_path / "run").out
    assert 92 <= cli(*argv, "--json").json["resumed"] <= 100
    rows = table(tmp_path / "run")
    assert [(row["source_row"], row["reward"]) for row in rows] == [(number, 1) for number in range(200)]
