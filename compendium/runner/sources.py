"""What `run` takes its tasks from: a dataset, an export, or a folder of ordinary Harbor tasks."""

import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from compendium.store.dataset import Dataset
from compendium.store.location import Location, PathLike
from compendium.store.manifest import find_manifest


@contextmanager
def tasks_in(given: PathLike, progress: bool) -> Iterator[tuple[Dataset, dict[str, int]]]:
    """The tasks, and the reasons for which Harbor tasks were left out."""
    folder = Location.of(given)
    path = Path(folder.path)
    is_harbor = (
        not folder.fs and not find_manifest(folder) and any(map(any, map(path.glob, ("task.toml", "*/task.toml"))))
    )
    if not is_harbor:
        yield Dataset.open(given), {}
    elif path.resolve().name == "tasks" and (find_manifest(Location.of(path.resolve().parent)) or {}).get("target"):
        yield Dataset.open(path.resolve().parent), {}
    else:
        from compendium.ingest.importing import import_corpus

        with tempfile.TemporaryDirectory(prefix="compendium-") as scratch:
            import_corpus("harbor", path.resolve(), imported := Path(scratch, "dataset"), progress=progress)
            dataset = Dataset.open(imported)
            rejected = dataset.rows("rejections", ["reason", "detail"])
            yield dataset, dict(Counter(f"{row['reason']}: {row['detail']}" for row in rejected))
