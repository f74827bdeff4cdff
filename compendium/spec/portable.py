"""A spec that travels without its dataset."""

import base64
import json
from typing import Any

from compendium.spec import blobs
from compendium.spec.task import TaskSpec


def large_files(spec: TaskSpec) -> list[bytes]:
    """Those that its dataset keeps for it."""
    return [file.read() for file in spec.files() if file.uri == blobs.URI]


def packed(spec: TaskSpec) -> str:
    files = json.dumps([base64.b64encode(data).decode() for data in large_files(spec)])
    return f'{{"record": {spec.model_dump_json(exclude_defaults=True)}, "files": {files}}}'


def unpacked(given: dict[str, Any]) -> TaskSpec:
    """Raises `ValueError`. A stranger's spec must not point at this machine's files."""
    hashes = {blobs.keep(base64.b64decode(data)) for data in given["files"]}
    spec = TaskSpec.model_validate(given["record"])
    for file in spec.files():
        if file.uri and (file.uri != blobs.URI or file.sha256 not in hashes):
            raise ValueError(f"it does not hold its file {file.path!r}")
    return spec
