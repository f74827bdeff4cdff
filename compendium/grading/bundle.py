"""The grader as one zip that any Python from 3.10 on can run, and the version that names its code."""

from __future__ import annotations

import hashlib
import io
from functools import cache
from pathlib import Path

_MAIN = b"from compendium.grading.in_task import main\n\nmain()\n"


@cache
def _sources() -> dict[str, bytes]:
    folder = Path(__file__).parent
    files = {f"compendium/grading/{p.relative_to(folder).as_posix()}": p.read_bytes() for p in folder.rglob("*.py")}
    return dict(sorted(files.items()))


@cache
def grader_version() -> str:
    """A hash of the grader's code, so that no change to it goes unrecorded."""
    return hashlib.sha256(b"\0".join(_sources().values())).hexdigest()[:12]


@cache
def grader_zip() -> bytes:
    """The same bytes on every call and machine."""
    import zipfile

    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, code in ({"__main__.py": _MAIN, "compendium/__init__.py": b""} | _sources()).items():
            entry = zipfile.ZipInfo(name)
            entry.create_system, entry.external_attr = 3, 0o100644 << 16
            archive.writestr(entry, code, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()
