"""A spec that travels without its dataset."""

import zlib
from collections.abc import Callable
from typing import Any

from compendium.spec import blobs
from compendium.spec.task import TaskSpec


def large_files(spec: TaskSpec) -> list[bytes]:
    """Those that its dataset keeps for it."""
    return [file.read() for file in spec.files() if file.uri == blobs.URI]


def step_name(step: int) -> str:
    return f"step-{step + 1}"


def checksum(prompt: bytes) -> int:
    return zlib.crc32(prompt.replace(b"\r\n", b"\n"))


def stored_json(spec: TaskSpec) -> str:
    return spec.model_dump_json(exclude_defaults=True, exclude={"digest"})


def restored(record: Any, read: Callable[[str], bytes]) -> TaskSpec:
    """`read` gives a large file by its hash. Raises `ValueError`, as a stranger's spec must point at no other file."""
    spec = TaskSpec.model_validate(record)
    for file in spec.files():
        if file.uri and (file.uri != blobs.URI or blobs.keep(read(str(file.sha256))) != file.sha256):
            raise ValueError(f"it does not hold its file {file.path!r}")
    return spec
