"""A run records which public files its tasks had, as a transcript need not show them and regrading must know."""

import hashlib
from collections.abc import Iterator
from itertools import groupby
from operator import attrgetter

import orjson

from compendium.spec.files import File
from compendium.store.dataset import Dataset, Part
from compendium.store.manifest import Manifest
from compendium.store.tables import opened_shard

_FIELD = "public_files"
_PATHS = "steps.list.element.files.list.element.path"


def _parts_with_files(dataset: Dataset) -> Iterator[Part]:
    for shard, parts in groupby(dataset.parts(), attrgetter("shard")):
        with opened_shard(dataset.folder / shard) as parquet:
            for part in parts:
                paths = parquet.read_row_group(part.group, [_PATHS], use_threads=False)["steps"]
                if any(len(chunk.values.field("files").values) for chunk in paths.chunks):
                    yield part


def _hashes(dataset: Dataset) -> dict[str, str]:
    """Return a hash of the files of each task that has any, by its id."""
    found: dict[str, str] = {}
    for part in _parts_with_files(dataset):
        for row in dataset.read(part, ["id", "steps"]).to_pylist():
            steps = [[File.model_validate(file) for file in step["files"]] for step in row["steps"]]
            if any(steps):
                listed = [sorted((file.path, file.hash(), file.executable) for file in files) for files in steps]
                found[row["id"]] = hashlib.sha256(orjson.dumps(listed)).hexdigest()[:16]
    return found


def public_files_of(dataset: Dataset) -> Manifest:
    """Return what to add to the manifest of a run of `dataset`."""
    return {_FIELD: _hashes(dataset)}


def changed_tasks(run: Manifest, dataset: Dataset) -> set[str]:
    """Return the ids of the tasks whose public files in `dataset` are not those that the run had."""
    if _FIELD not in run or run["dataset"].get("digest") == dataset.manifest.get("digest"):
        return set()
    before, now = run[_FIELD], _hashes(dataset)
    return {id for id in before.keys() | now.keys() if before.get(id) != now.get(id)}
