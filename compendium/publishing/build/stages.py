"""A stage runs again only if its settings, its inputs, its own output or Compendium has changed."""

import glob
import hashlib
import json
import os
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import compendium
from compendium.publishing.publish.destinations import FOLDERS
from compendium.resources import resource
from compendium.store.location import Location
from compendium.store.manifest import find_manifest
from compendium.store.output import LITTER


def file_hash(path: str | Path) -> str:
    with open(path, "rb") as file:
        return f"sha256:{hashlib.file_digest(file, 'sha256').hexdigest()}"


def hash_of(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def _files(folder: Path) -> Iterable[Path]:
    passed_over = {"__pycache__", ".git", *LITTER}
    found = sorted(path for path in folder.rglob("*") if passed_over.isdisjoint(path.relative_to(folder).parts))
    return filter(Path.is_file, found)


def content_hash(where: str) -> str | None:
    """Of a file, or of all that a folder holds. At a URL, the manifest and the names of the data files stand for it."""
    if "://" in where.removeprefix("file://"):
        place = Location.of(where)
        manifest = find_manifest(place)
        return hash_of([manifest, *((place / name).names() for name in (*FOLDERS, "results"))]) if manifest else None
    if (path := Path(Location.of(where).path)).is_file():
        return file_hash(path)
    return hash_of({str(file.relative_to(path)): file_hash(file) for file in _files(path)}) if path.exists() else None


def listing_hash(pattern: str, besides: Sequence[str]) -> str:
    """Of the names of the files in a folder or a glob, without those under `besides`."""
    found = map(str, _files(Path(pattern))) if os.path.isdir(pattern) else glob.glob(pattern, recursive=True)
    return hash_of(sorted(name for name in found if not os.path.abspath(name).startswith(tuple(besides))))


@cache
def _release() -> str:
    folders = (Path(compendium.__file__).parent, resource("importers"), resource("lowerings"))
    return hash_of([content_hash(str(folder)) for folder in folders])


class Made(NamedTuple):
    path: str
    hash: str
    result: dict[str, Any]


class Stages:
    def __init__(self, work: Path, only_check: bool) -> None:
        self._file, self._only_check = Location.of(work / "stages.json"), only_check
        self.states: dict[str, str] = {}
        try:
            kept = dict(json.loads(self._file.read())) if self._file.is_file() else {}
            self._kept = {name: {key: one[key] for key in ("key", "hash", "result")} for name, one in kept.items()}
        except (ValueError, TypeError, KeyError):
            self._kept = {}

    def run(
        self,
        name: str,
        output: str,
        settings: Any,
        inputs: Sequence[Made | None],
        work: Callable[[], dict[str, Any]],
        still_holds: Callable[[dict[str, Any]], bool] = lambda result: True,
    ) -> Made | None:
        """None when it is only checked, and it or one of its inputs would have to run."""
        if None in inputs:
            return None
        key, kept = hash_of([_release(), settings, [one and one.hash for one in inputs]]), self._kept.get(name)
        if kept and kept["key"] == key and still_holds(kept["result"]) and kept["hash"] == content_hash(output):
            self.states[name] = "current"
        elif self._only_check:
            self.states[name] = "stale"
            return None
        else:
            result = work()
            kept = self._kept[name] = {"key": key, "hash": content_hash(output), "result": result}
            self._file.write(json.dumps(self._kept).encode())
            self.states[name] = "built"
        return Made(output, kept["hash"], kept["result"])
