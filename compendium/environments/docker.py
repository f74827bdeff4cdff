"""A container for each program, through the Docker SDK."""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from compendium.errors import clip
from compendium.grading.context import Fault
from compendium.grading.harness.supervisor import LIMITS
from compendium.grading.sandbox import DISK_BYTES, ENVIRONMENT, Job, Link, source_of

LABEL = "compendium.owner"
_OUT_OF_MEMORY = next(status for status, limit in LIMITS.items() if limit == "memory_limit")


def _machine() -> str:
    """Process ids mean something only within one host and one process namespace."""
    namespace = os.stat("/proc/self/ns/pid").st_ino if Path("/proc/self/ns/pid").exists() else 0
    return f"{socket.gethostname()}/{namespace}"


def _is_alive(process: int) -> bool:
    try:
        os.kill(process, 0)
    except OSError as error:
        return not isinstance(error, ProcessLookupError)
    return True


class _Container:
    def __init__(self, api: Any, id: str) -> None:
        self.api, self.id, self._left = api, id, 0
        self._stream = api.attach_socket(id, {"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1})
        self.socket: socket.socket = getattr(self._stream, "_sock", self._stream)

    def read(self) -> bytes:
        while not self._left:  # The engine puts eight bytes before each piece, and the last four are its length.
            head = b""
            while len(head) < 8:
                if not (more := self.socket.recv(8 - len(head))):
                    return b""
                head += more
            self._left = int.from_bytes(head[4:], "big")
        chunk = self.socket.recv(min(self._left, 1 << 16))
        self._left -= len(chunk)
        return chunk

    def wait(self) -> int:
        status = int(self.api.wait(self.id, timeout=60)["StatusCode"])
        return _OUT_OF_MEMORY if self.api.inspect_container(self.id)["State"]["OOMKilled"] else status

    def close(self) -> None:
        with suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)
        with suppress(AttributeError):
            self._stream._response.close()
        self._stream.close()


class Docker:
    name = "docker"

    def __init__(self, image: str) -> None:
        try:
            import docker
        except ImportError:
            raise Fault("no_sandbox", "its SDK is not installed. Install Compendium with its `docker` extra") from None
        self.image, self._closed = image, False
        self._errors = (docker.errors.DockerException, OSError)
        self._running: set[_Container] = set()
        with self._engine("no engine answers. Start Docker, or set DOCKER_HOST"):
            self.api = docker.from_env(timeout=120, max_pool_size=128).api
            self._sweep()
        with self._engine(f"the image {image} cannot be had. Name another with --sandbox-image"):
            try:
                self.api.inspect_image(image)
            except docker.errors.ImageNotFound:
                self.api.pull(image)

    @contextmanager
    def _engine(self, problem: str) -> Iterator[None]:
        try:
            yield
        except self._errors as error:
            raise Fault("sandbox_failed", f"{problem} ({clip(error, 120)})") from None

    def _remove(self, id: str) -> None:
        with suppress(*self._errors):  # If it stays, the next run removes it.
            self.api.remove_container(id, force=True, v=True)

    def _sweep(self) -> None:
        """Remove what killed runs left."""
        for container in self.api.containers(all=True, filters={"label": LABEL}):
            machine, _, process = container["Labels"][LABEL].rpartition("/")
            if machine == _machine() and process.isdecimal() and not _is_alive(int(process)):
                self._remove(container["Id"])

    def _create(self, job: Job) -> str:
        # The supervisor holds the program to its limits. These are a second wall behind it.
        memory = 2 * job.limits.memory + DISK_BYTES
        host = self.api.create_host_config(
            network_mode=None if job.network else "none",
            read_only=True,
            tmpfs={"/tmp": f"size={DISK_BYTES},mode=1777,exec"},
            cap_drop=["ALL"],
            cap_add=["SETUID", "SETGID"],
            security_opt=["no-new-privileges"],
            mem_limit=memory,
            memswap_limit=memory,
            pids_limit=2 * job.limits.processes,
            init=False,
            log_config={"type": "none"},
        )
        created = self.api.create_container(
            self.image,
            entrypoint=["python3", "-c", source_of(job)],
            command=[],
            user="0",
            hostname="sandbox",
            stdin_open=True,
            environment=ENVIRONMENT,
            labels={LABEL: f"{_machine()}/{os.getpid()}"},
            host_config=host,
            use_config_proxy=False,  # A proxy's URL can hold a password.
        )
        return str(created["Id"])

    @contextmanager
    def start(self, job: Job) -> Iterator[Link]:
        with self._engine("the engine failed"):
            id, container = self._create(job), None
            try:
                container = _Container(self.api, id)
                self._running.add(container)
                if not self._closed:
                    self.api.start(id)
                    yield container
            finally:
                if container:
                    self._running.discard(container)
                    container.close()
                self._remove(id)
                if self._closed:
                    raise Fault("interrupted", "the sandbox was closed")

    def close(self) -> None:
        self._closed = True
        for container in list(self._running):
            self._remove(container.id)
