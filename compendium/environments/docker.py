"""A container for each program, through the Docker SDK."""

from collections.abc import Iterator
from contextlib import contextmanager

from compendium.environments.docker_engine import Engine, Stream
from compendium.grading.harness.supervisor import LIMITS
from compendium.grading.sandbox import DISK_BYTES, Job, Link

_OUT_OF_MEMORY = next(status for status, limit in LIMITS.items() if limit == "memory_limit")
OTHER_IMAGE = ". Name another with --sandbox-image"


class _Container:
    def __init__(self, engine: Engine, id: str, stream: Stream) -> None:
        self.engine, self.id, self.stream, self.socket = engine, id, stream, stream.socket

    def read(self) -> bytes:
        return self.stream.read()

    def wait(self) -> int:
        with self.engine.asked():
            status = int(self.engine.api.wait(self.id, timeout=60)["StatusCode"])
            return _OUT_OF_MEMORY if self.engine.api.inspect_container(self.id)["State"]["OOMKilled"] else status


class Docker:
    name = "docker"

    def __init__(self, image: str) -> None:
        self._engine = Engine()
        self._image = self._engine.image(image, OTHER_IMAGE)["Id"]

    @contextmanager
    def start(self, job: Job) -> Iterator[Link]:
        # The supervisor holds the program to its limits. These are a second wall behind it.
        memory = 2 * job.limits.memory + DISK_BYTES
        host = {
            "network_mode": None if job.network else "none",
            "read_only": True,
            "tmpfs": {"/tmp": f"size={DISK_BYTES},mode=1777,exec"},
            "cap_drop": ["ALL"],
            "cap_add": ["SETUID", "SETGID"],
            "mem_limit": memory,
            "memswap_limit": memory,
            "pids_limit": 2 * job.limits.processes,
        }
        program = ["python3", "-c", job.source]
        with self._engine.container(self._image, host, entrypoint=program, environment=job.environment) as started:
            yield _Container(self._engine, *started)

    def close(self) -> None:
        self._engine.close()
