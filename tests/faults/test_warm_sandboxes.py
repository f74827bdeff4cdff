"""A sandbox that is kept for the next grading is killed, or its command is. A right answer never gets 0.

`tests/environments/test_conformance.py` has what a submission itself can leave in a sandbox.
"""

import base64
import itertools
import os
import random
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

import psutil
import pytest

from compendium.environments.pool import SandboxPool
from compendium.grading.context import Services
from compendium.grading.grader import Grader
from compendium.grading.reply import Reply
from compendium.grading.steps import TaskGraders, grade_steps
from tests.support.files import table
from tests.support.needs import sandbox_options
from tests.support.processes import containers_of, has_ended, processes_with, running_containers_of, wait_until
from tests.support.tasks import tasks

SANDBOXES = ["bubblewrap", "docker"]
CASES = {"inputs": ["1", "2"], "outputs": ["2", "4"]}
DOUBLES = "def double(n):\n    FIRST\n    return 2 * n"
PRINTS = "n = int(input())\nFIRST\nprint(2 * n)"
VERIFIERS = {
    "function": ("function", {"tests": "assert double(1) == 2", "names": ["double"]}, DOUBLES),
    "stdio": ("stdio", CASES | {"partial": True}, PRINTS),
    "calls": ("calls", CASES | {"inputs": ["[1]", "[2]"], "function": "double"}, DOUBLES),
    "script": ("script", {"path": "check.py"}, PRINTS),
}
"""Each has a right answer, which runs the statement that takes the place of FIRST."""
SCRIPT = "import subprocess\nprint(int(subprocess.run('run-submission', input=b'1', stdout=-1).stdout == b'2\\n'))"


class Warm:
    """A pool of sandboxes, and the processes or containers that it has."""

    def __init__(self, name):
        self.name = name
        self.pool = SandboxPool(name, sandbox_options(name).get("sandbox_image"))
        self._others = set(running_containers_of(os.getpid()) if name == "docker" else psutil.Process().children())
        self._seen = []
        """A sandbox goes on as an orphan when the `bwrap` around it is killed."""

    def parts(self):
        if self.name == "docker":
            return [one for one in running_containers_of(os.getpid()) if one not in self._others]
        roots = [*self._seen, *(one for one in psutil.Process().children() if one not in self._others)]
        found = []
        for root in roots:
            with suppress(psutil.NoSuchProcess):
                found += [root, *root.children(True)]
        self._seen = [one for one in dict.fromkeys(found) if not has_ended(one)]
        return self._seen

    def start_afresh(self, verifier):
        """Kill every idle sandbox, and grade once, so that just the sandboxes of this verifier are warm."""
        if parts := self.parts():
            self.kill(parts)
        assert self.grade(verifier)[:3] == ("graded", 1, "correct")

    def kill(self, parts, how=signal.SIGKILL):
        if self.name == "docker":
            subprocess.run(["docker", "kill", *parts], check=True, capture_output=True)
            return
        for part in parts:
            with suppress(psutil.NoSuchProcess):
                part.send_signal(how)

    def grade(self, verifier, first="pass"):
        kind, settings, code = VERIFIERS[verifier]
        grader = Grader(
            "code", "file", kind, 1, settings, files={"check.py": base64.b64encode(SCRIPT.encode()).decode()}
        )
        reply = Reply(files={"answer.txt": f"import os, subprocess\n{code.replace('FIRST', first)}"})
        return grade_steps(TaskGraders(verifier, [grader]), [reply], Services(self.pool.executor_for))


@pytest.fixture
def warm(name):
    made = Warm(name)
    yield made
    made.parts()
    made.pool.close()
    wait_until(lambda: not made.parts(), 60)


@pytest.mark.parametrize("name", SANDBOXES)
def test_a_sandbox_is_killed_between_gradings(name, warm):
    """Each part of each idle sandbox is killed in turn, and then all are."""
    assert warm.grade("function").reward == 1
    for at in itertools.count():
        warm.start_afresh("function")
        if not (victims := warm.parts()[at : at + 1]):
            break
        warm.kill(victims)
        assert warm.grade("function")[:3] == ("graded", 1, "correct")
    assert at >= 2
    assert warm.grade("function", "n += 1")[:3] == ("graded", 0, "tests_failed")
    print(f"struck: between {name}, {at} alone and {at + 1} times all")


def unique_sleep(seconds):
    return f"{seconds}.{random.SystemRandom().randrange(10**12):012}"


def sleeping(seconds):
    return processes_with(f"sleep\0{seconds}")


@pytest.mark.parametrize(("verifier", "how"), [*((one, "SIGKILL") for one in VERIFIERS), ("stdio", "SIGTERM")])
@pytest.mark.parametrize("name", ["bubblewrap"])
def test_a_process_is_killed_during_a_grading(name, verifier, how, warm):
    """Each process that a grading has is killed in turn, as the kernel or `pkill python` would."""
    seconds = unique_sleep(999)

    def is_done(verdict):
        for id in sleeping(seconds):
            with suppress(ProcessLookupError):
                os.kill(int(id), signal.SIGKILL)
        return verdict.done()

    assert warm.grade(verifier).reward == 1
    for at in itertools.count():
        warm.start_afresh(verifier)
        with ThreadPoolExecutor(1) as thread:
            verdict = thread.submit(warm.grade, verifier, f"subprocess.run(['sleep', '{seconds}'])")
            wait_until(lambda: sleeping(seconds))
            # What an answer or a task's script starts is its own to watch.
            victims = [one for one in warm.parts() if one.name() not in ("sleep", "run-submission")][at : at + 1]
            warm.kill(victims, signal.Signals[how])
            wait_until(partial(is_done, verdict))
        assert verdict.result()[:3] == ("graded", 1, "correct"), at
        if not victims:
            break
    assert at >= 4
    print(f"struck: during {name} {verifier} {at}")


@pytest.mark.parametrize("name", ["docker"])
def test_a_container_is_killed_during_a_grading(name, warm):
    """The answer's container is killed, and then that of its tests."""
    seconds = unique_sleep(2)
    assert warm.grade("function").reward == 1
    for victim in (0, 1):
        with ThreadPoolExecutor(1) as thread:
            parts = warm.parts()
            verdict = thread.submit(warm.grade, "function", f"subprocess.run(['sleep', '{seconds}'])")
            wait_until(lambda: sleeping(seconds))
            warm.kill([parts[victim]])
        assert verdict.result()[:3] == ("graded", 1, "correct")


@pytest.mark.parametrize("verifier", VERIFIERS)
@pytest.mark.parametrize("name", ["bubblewrap"])
def test_an_answer_that_kills_itself_scores_0(name, verifier, warm):
    assert warm.grade(verifier, "os.kill(os.getpid(), 9)")[:2] == ("graded", 0)


@pytest.mark.parametrize("name", ["bubblewrap"])
def test_a_case_that_kills_itself_leaves_the_credit_for_the_others(name, warm):
    assert warm.grade("stdio", "n == 1 and os.kill(os.getpid(), 15)")[:3] == ("graded", 0.5, "killed")


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL], ids=["INT", "KILL"])
@pytest.mark.parametrize("name", SANDBOXES)
def test_a_run_is_ended_while_its_sandboxes_are_idle(name, ending, serve, cli, tmp_path):
    kind, settings, code = VERIFIERS["function"]
    code, has_ended_run = code.replace("FIRST", "pass"), threading.Event()
    draft = {"instructions": "Write double.", "kind": "code", "answer": code}

    def script(request):
        if len(model.requests) == 3:
            has_ended_run.wait()
        return f"```python\n{code}\n```"

    model, data = serve(script), tasks(tmp_path, draft | {"verifier": {"kind": kind, "settings": settings}})
    flags = [f"--{flag.replace('_', '-')}={value}" for flag, value in sandbox_options(name).items()]
    argv = ["run", data, "-o", tmp_path / "run", "-n", "4", "--concurrency", "1", *model.flags, *flags]
    with subprocess.Popen([sys.executable, "-m", "compendium", *argv], start_new_session=True) as process:
        try:
            wait_until(lambda: len(model.requests) == 3)
            parts = psutil.Process(process.pid).children(True)
            assert len(running_containers_of(process.pid) if name == "docker" else parts) >= 2
        finally:
            os.killpg(process.pid, ending)
    has_ended_run.set()
    wait_until(lambda: all(map(has_ended, parts)), 0 if ending == signal.SIGINT else 60)
    if name == "docker":
        wait_until(lambda: not running_containers_of(process.pid), 60)
        assert ending == signal.SIGKILL or containers_of(process.pid) == []
    assert cli(*argv, "--json").json["resumed"] <= 2
    assert [(row["sample"], row["reward"]) for row in table(tmp_path / "run")] == [(n, 1) for n in range(4)]
    assert name != "docker" or containers_of(process.pid) == []
