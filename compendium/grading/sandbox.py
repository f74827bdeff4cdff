"""The interface of a sandbox, and the host's end of a program that runs in one."""

from __future__ import annotations

import base64
import marshal
import os
import pkgutil
import socket
import sys
import time
from contextlib import AbstractContextManager, suppress
from functools import cache, lru_cache
from typing import NamedTuple, Protocol

from compendium.grading.context import Fault
from compendium.grading.harness.supervisor import ENDED, LIMITS
from compendium.grading.harness.wire import READY, frame

ENVIRONMENT = {
    "HOME": "/tmp",
    "LANG": "C.UTF-8",
    "PYTHONHASHSEED": "0",
    "PYTHONDONTWRITEBYTECODE": "1",
    "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    "OPENBLAS_NUM_THREADS": "1",
}
"""With `PATH`, all that a program finds in its environment."""
DISK_BYTES = 256 << 20

_HARNESS = "compendium.grading.harness"
_START_SECONDS = 120
_BOOT = """
import sys
def load(name, source, compiled):
    sys.modules[name] = module = type(sys)(name)
    if sys.hexversion == {release}:
        source = __import__("marshal").loads(__import__("binascii").a2b_base64(compiled))
    exec(source, vars(module))
    return module
modules = [load(*each) for each in {sources!r}]
{confine}
modules[-1].main()
"""


class Limits(NamedTuple):
    seconds: float = 10
    """Of CPU, for all processes together."""
    memory: int = 1 << 30
    processes: int = 64
    output: int = 16 << 20
    """Bytes printed, and the size of any one file."""


class Job(NamedTuple):
    modules: tuple[str, ...]
    """Of `harness`."""
    limits: Limits = Limits()
    network: bool = False
    libraries: bool = False
    """Whether it needs more than Python's standard library."""
    lasting: bool = False
    """Whether its sandbox may serve one grading after another. Never for a submission."""
    folders: tuple[str, ...] = ()
    """More folders to write in. A program that has them is a workspace, and is its own supervisor."""
    mounts: tuple[str, ...] = ()
    """Paths of the host to show, read-only."""

    @property
    def source(self) -> str:
        """A Python program that confines itself, and then calls `main` of the job's last module."""
        return _source_of(self)

    @property
    def environment(self) -> dict[str, str]:
        return dict(ENVIRONMENT)


class Link(Protocol):
    """The standard streams of a sandbox's first process."""

    socket: socket.socket

    def read(self) -> bytes:
        """Some of what it wrote, on either stream; nothing once it has ended."""

    def wait(self) -> int:
        """Its exit status."""


class Sandbox(Protocol):
    """Has an empty, private /tmp, a read-only system with Python, and nothing else of the host."""

    name: str

    def start(self, job: Job) -> AbstractContextManager[Link]:
        """Run `job.source` as the first process. All in the sandbox ends with the block. Any error is a fault."""

    def close(self) -> None:
        """End every program that is still running, and start no more."""


class Stopped(Exception):
    """A program ended before it replied. The message is a limit, `exited`, or `killed` when the cause is not known."""


@cache
def _module(module: str) -> tuple[str, str, bytes]:
    """Its name, source and bytecode. Compiling would cost a third of a grading, so the same Python is spared it."""
    source = (pkgutil.get_data(_HARNESS, f"{module}.py") or b"").decode()
    compiled = marshal.dumps(compile(source, module, "exec", dont_inherit=True, optimize=2))
    return f"{_HARNESS}.{module}", source, base64.b64encode(compiled)


@lru_cache(maxsize=64)
def _source_of(job: Job) -> str:
    sources = [_module(module) for module in ("supervisor", "wire", *job.modules)]
    confine = "" if job.folders else f"modules[0].confine{(*job.limits, job.lasting)!r}"
    return _BOOT.format(sources=sources, confine=confine, release=sys.hexversion)


class Channel:
    """Frames to and from a program."""

    def __init__(self, link: Link, limits: Limits) -> None:
        self.link, self.limits = link, limits
        self._buffer = bytearray()
        self._patience = 0.0

    def allow(self, seconds: float) -> None:
        """Set how long to wait for replies in all. This stops a program that sleeps: CPU time has its own limit."""
        self._patience = (3 * seconds + 2) * max(1, os.getloadavg()[0] / (os.cpu_count() or 1))

    def allow_exactly(self, seconds: float) -> None:
        self._patience = seconds

    def wait_until_ready(self) -> None:
        self._patience = _START_SECONDS
        try:
            self._fill(len(frame(READY)))
            if self._buffer == frame(READY):
                self._buffer.clear()
                return self.allow(self.limits.seconds)
            self._fill(self.limits.output)
        except Stopped:
            pass
        said = " ".join(self._buffer[-300:].decode(errors="replace").split())
        raise Fault("sandbox_did_not_start", said or "it said nothing")

    def send(self, tag: bytes, body: bytes) -> None:
        self.link.socket.settimeout(max(self._patience, 0.001))
        with suppress(OSError):  # `receive` will say what became of it.
            self.link.socket.sendall(frame(tag, body))

    def receive(self) -> tuple[bytes, bytes]:
        self._fill(5)
        end = 5 + int.from_bytes(self._buffer[1:5], "big")
        if end > 2 * self.limits.output:
            raise Stopped("output_limit")
        self._fill(end)
        tag, body = bytes(self._buffer[:1]), bytes(self._buffer[5:end])
        del self._buffer[:end]
        return tag, body

    def rest(self) -> bytes:
        """What has come since the last frame."""
        return bytes(self._buffer)

    def _fill(self, count: int) -> None:
        while len(self._buffer) < count:
            if self._patience <= 0:
                raise Stopped("time_limit")
            start = time.monotonic()
            self.link.socket.settimeout(self._patience)
            try:
                chunk = self.link.read()
            except TimeoutError:
                raise Stopped("time_limit") from None
            except ConnectionError:
                chunk = b""
            if not chunk:
                status = self.link.wait()
                raise Stopped("exited" if status == ENDED else LIMITS.get(status, "killed"))
            self._patience -= time.monotonic() - start
            self._buffer += chunk
