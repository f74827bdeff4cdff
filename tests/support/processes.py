"""Servers that tests start, and what a run may have left."""

import socket
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import psutil

from compendium.environments.docker_engine import LABEL


def processes_with(marker):
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            found += [path.parent.name] * (marker.encode() in path.read_bytes())
        except OSError:
            continue
    return found


def containers_of(process):
    listed = subprocess.check_output(["docker", "ps", "-a", "--format", f'{{{{.Label "{LABEL}"}}}}'], text=True)
    return [owner for owner in listed.split() if owner.endswith(f"/{process}")]


def running_containers_of(process):
    """Return the ids of a process's running containers, the newest first."""
    listed = subprocess.check_output(["docker", "ps", "--format", f'{{{{.ID}}}} {{{{.Label "{LABEL}"}}}}'], text=True)
    return [line.split()[0] for line in listed.splitlines() if line.endswith(f"/{process}")]


def has_ended(process):
    """Return whether a process of psutil's has ended. An orphan may never be reaped."""
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def wait_until(condition, seconds=300):
    """The limit only ends a hang: on a busy machine, a server's first imports alone can take minutes."""
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@contextmanager
def listening(*argv):
    """The URL of a server whose last argument is its port."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = free.getsockname()

    def answers():
        assert server.poll() is None
        with socket.socket() as probe:
            return probe.connect_ex(address) == 0

    with subprocess.Popen([*argv, str(address[1])]) as server:
        try:
            wait_until(answers)
            yield f"http://127.0.0.1:{address[1]}"
        finally:
            server.kill()
