"""The grader as one zip that any Python from 3.10 on can run, and the version that names its code."""

from __future__ import annotations

import hashlib
import io
from functools import cache
from pathlib import Path

_MAIN = b"from compendium.grading.exported.verifier import main\n\nmain()\n"
_TRAVELLING = ("grading", "providers")


@cache
def _sources(*patterns: str) -> dict[str, bytes]:
    package = Path(__file__).parent.parent
    paths = (path for pattern in patterns for path in package.glob(pattern))
    return dict(sorted((f"compendium/{path.relative_to(package).as_posix()}", path.read_bytes()) for path in paths))


def _grader() -> dict[str, bytes]:
    return _sources(*(f"{folder}/**/*.py" for folder in _TRAVELLING))


@cache
def grader_version() -> str:
    """A hash of the grader's code, so that no change to it goes unrecorded."""
    return hashlib.sha256(b"\0".join(_grader().values())).hexdigest()[:12]


@cache
def grader_zip(*more: str) -> bytes:
    """The same bytes on every call and machine. `more` are patterns of the package's other files to hold."""
    import zipfile

    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, code in ({"__main__.py": _MAIN, "compendium/__init__.py": b""} | _grader() | _sources(*more)).items():
            entry = zipfile.ZipInfo(name)
            entry.create_system, entry.external_attr = 3, 0o100644 << 16
            archive.writestr(entry, code, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()
