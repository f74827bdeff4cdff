"""A run that is too fast for one core shares its requests with workers."""

import itertools
import os
import signal
import subprocess
import sys
import threading
import time

import psutil
import pytest

import compendium
from compendium.errors import CompendiumError
from tests.support.files import sums, table
from tests.support.server import Raw, adds, completion

TASKS = 600
AT_ONCE = {"_WATCH_SECONDS": 0.2, "_BUSY": 0, "_WORTH_SECONDS": 0.001, "_SLICE": 20}


@pytest.fixture(autouse=True)
def shared_at_once(monkeypatch):
    monkeypatch.setattr("compendium.workers.cores", lambda: 3)
    for name, value in AT_ONCE.items():
        monkeypatch.setattr(f"compendium.runner.on_cores.{name}", value)


def workers(parent=None):
    found = []
    for child in psutil.Process(parent).children():
        try:
            found += [child] if "compendium.workers.processes" in child.cmdline() else []
        except psutil.Error:
            continue
    return found


class Watched:
    """A model that is slow until two workers have connected, so that the run cannot end without them."""

    def __init__(self, serve, then=adds):
        self.then = then
        self.parent = None
        self.is_shared = False
        self.in_flight = self.peak = 0
        self.lock = threading.Lock()
        self.server = serve(self)
        self.launch = self.server.launch | {"concurrency": 24}

    def __call__(self, request):
        with self.lock:
            self.in_flight += 1
            self.peak = max(self.peak, self.in_flight)
            if not self.is_shared and not len(self.server.requests) % 8:
                self.is_shared = sum(bool(one.net_connections()) for one in workers(self.parent)) == 2
        # The first replies are quick, as workers start only once the run has shown its rate.
        time.sleep(0.02 if self.is_shared or len(self.server.requests) < 50 else 1.5)
        with self.lock:
            self.in_flight -= 1
        return self.then(request) if self.is_shared else adds(request)


def each_is_right_once(run):
    rows = table(run)
    assert [row["position"] for row in rows] == list(range(TASKS))
    assert all(row["answer"] == str(100 + row["source_row"]) and row["reward"] == 1 for row in rows)


def test_each_attempt_is_made_once_and_the_concurrency_holds(serve, tmp_path):
    model = Watched(serve)
    summary = compendium.run(sums(tmp_path, TASKS), tmp_path / "run", price_input=1e6, price_output=0, **model.launch)
    assert model.is_shared
    assert (len(model.server.requests), model.peak) == (TASKS, 24)
    assert summary["cost"]["total"] == 11 * TASKS
    each_is_right_once(tmp_path / "run")
    assert not workers()


def test_the_attempts_of_a_killed_worker_are_made_again(serve, tmp_path):
    killed = []

    def kills_one(request):
        with model.lock:
            if not killed:
                killed.append(workers()[0])
                killed[0].kill()
        return adds(request)

    model = Watched(serve, kills_one)
    compendium.run(sums(tmp_path, TASKS), tmp_path / "run", **model.launch)
    assert killed
    each_is_right_once(tmp_path / "run")


def test_a_refusal_stops_every_process_and_the_run_resumes(serve, tmp_path):
    model = Watched(serve, lambda request: Raw(402, '{"error": {"code": "insufficient_quota"}}'))
    dataset = sums(tmp_path, TASKS)
    with pytest.raises(CompendiumError, match="out of credit"):
        compendium.run(dataset, tmp_path / "run", **model.launch)
    assert not workers()
    model.then = adds
    assert compendium.run(dataset, tmp_path / "run", **model.launch)["resumed"]
    each_is_right_once(tmp_path / "run")


def test_workers_know_that_the_model_reasons(serve, tmp_path):
    """Only the replies before the workers start show it. A guess in reasoning that was cut off is no answer."""
    model = Watched(serve)

    def script(request):
        answer = model(request)
        return f"Hm.</think>{answer}" if len(model.server.requests) < 40 else completion(answer, "length")

    model.server.script = script
    compendium.run(sums(tmp_path, 250), tmp_path / "run", **model.launch)
    assert model.is_shared
    assert {row["status"] for row in table(tmp_path / "run") if row["stop_reason"] == "length"} == {"extraction_error"}


@pytest.mark.parametrize("limit", [{"max_total_tokens": 10**9}, {"requests_per_minute": 10**7}])
def test_a_run_with_a_budget_or_a_pace_stays_in_one_process(limit, serve, tmp_path):
    seen = []

    def script(request):
        seen.extend(workers())
        time.sleep(0.2)
        return adds(request)

    compendium.run(sums(tmp_path, 120), tmp_path / "run", concurrency=24, **limit, **serve(script).launch)
    assert not seen


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_no_worker_outlives_the_command(stop, serve, tmp_path):
    model = Watched(serve, lambda request: time.sleep(5) or adds(request))
    dataset = sums(tmp_path, TASKS)
    program = f"""
import sys, compendium.cli, compendium.workers, compendium.runner.on_cores as on_cores
compendium.workers.cores = lambda: 3
vars(on_cores).update({AT_ONCE})
sys.exit(compendium.cli.main())"""
    argv = ["run", dataset, "-o", tmp_path / "run", "--concurrency", "24", *model.server.flags]
    with subprocess.Popen([sys.executable, "-c", program, *argv]) as command:
        model.parent = command.pid
        while not model.is_shared:
            assert command.poll() is None
            time.sleep(0.05)
        started = workers(command.pid)
        os.kill(command.pid, stop)
    assert command.returncode in (130, -signal.SIGKILL)
    _, alive = psutil.wait_procs(started, 20)
    assert not [one for one in alive if one.status() != psutil.STATUS_ZOMBIE]
    model.then = adds
    compendium.run(dataset, tmp_path / "run", **model.launch)
    each_is_right_once(tmp_path / "run")


def test_a_run_whose_attempts_are_all_under_way_starts_no_worker(serve, tmp_path):
    """Its process has fewer attempts at a time than the shares that it would give away."""
    seen = []
    numbers = itertools.count()

    def script(request):
        time.sleep(0 if next(numbers) < 3 else 1.5)
        seen.extend(workers())
        return adds(request)

    summary = compendium.run(sums(tmp_path, 6), tmp_path / "run", concurrency=24, **serve(script).launch)
    assert (summary["left"], seen) == (0, [])


def test_a_run_of_less_than_one_slice_is_shared_too(serve, tmp_path, monkeypatch):
    """If the command kept it all, it would make it with a third of the concurrency, beside two idle workers."""
    monkeypatch.setattr("compendium.runner.on_cores._SLICE", 2048)
    model = Watched(serve)
    compendium.run(sums(tmp_path, TASKS), tmp_path / "run", **model.launch)
    assert model.is_shared
    each_is_right_once(tmp_path / "run")
