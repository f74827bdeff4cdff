"""`compendium shell` is ended while it holds an environment, or loses that environment."""

import os
import signal
import subprocess
import sys
import uuid

import psutil
import pytest

from tests.support.harbor_tasks import task, write_tasks
from tests.support.needs import sandbox_options
from tests.support.processes import containers_of, has_ended, processes_with, running_containers_of, wait_until
from tests.support.tasks import TOUCH, tasks

pytestmark = pytest.mark.parametrize("place", ["bubblewrap", "docker", "live"])


@pytest.fixture
def argv(place, tmp_path):
    if place == "live":
        return ["shell", write_tasks(tmp_path / "tasks", {"one": task("touch done", "test -e done")})]
    flags = [f"--{flag.replace('_', '-')}={value}" for flag, value in sandbox_options(place).items()]
    return ["shell", tasks(tmp_path, TOUCH), *flags]


@pytest.fixture
def shell(argv, tmp_path):
    """A shell in which the task has been solved."""
    (scratch := tmp_path / "tmp").mkdir()
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    environment = os.environ | {"TMPDIR": str(scratch)}
    command = [sys.executable, "-m", "compendium", *argv]
    with subprocess.Popen(command, start_new_session=True, env=environment, text=True, bufsize=1, **pipes) as process:
        process.stdin.write("touch done; echo ready\n")
        assert process.stdout.readline() == "ready\n"
        yield process
        process.kill()


@pytest.mark.parametrize(
    ("ending", "moment"),
    [("INT", "at its prompt"), ("KILL", "in a command"), ("HUP", "at its prompt")],
)
def test_an_ended_shell_leaves_nothing(place, ending, moment, shell, argv, cli, tmp_path):
    marker = uuid.uuid4().hex
    shell.stdin.write(f"sh -c 'sleep 999; : {marker}' {'>/dev/null 2>&1 &' if moment == 'at its prompt' else ''}\n")
    wait_until(lambda: processes_with(marker))
    parts = psutil.Process(shell.pid).children(True)
    os.killpg(shell.pid, signal.Signals[f"SIG{ending}"])
    shell.wait(60)
    wait_until(lambda: not processes_with(marker) and all(map(has_ended, parts)), 60)
    assert "Traceback" not in shell.stderr.read()
    if ending == "INT":
        assert (shell.returncode, list((tmp_path / "tmp").iterdir())) == (130, [])
    if place != "bubblewrap":
        wait_until(lambda: not running_containers_of(shell.pid), 60)
        if place == "docker" and ending != "INT":  # The next command removes a container that has stopped.
            assert cli(*argv, "-c", "true").code == 0
        assert containers_of(shell.pid) == []


def test_a_shell_that_loses_its_environment_gives_no_reward(place, shell):
    if place == "bubblewrap":
        parts = psutil.Process(shell.pid).children(True)
        for part in parts:
            part.kill()
        wait_until(lambda: all(map(has_ended, parts)))
    else:
        subprocess.run(["docker", "kill", *running_containers_of(shell.pid)], check=True, capture_output=True)
    printed, said = shell.communicate(":test\n", 60)
    assert (shell.returncode, printed, said.count("\n")) == (2, "", 1), said
    assert place == "bubblewrap" or containers_of(shell.pid) == []
