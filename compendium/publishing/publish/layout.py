"""Writes the files of a published dataset.

Each but the card and the manifest is named by a hash of its bytes. So a new version can be put beside the old one, an
upload can pass over what is there, and writing the manifest is what makes the change.
"""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

import orjson

from compendium.compiler.lowering import Compiler, nothing_to_lower
from compendium.publishing.publish.pieces import Contents, PieceMaker, stretches
from compendium.spec import blobs
from compendium.spec.task import Rejection
from compendium.spec.withheld import public_source
from compendium.store.dataset import REJECTIONS, Dataset
from compendium.store.location import Location
from compendium.store.packs import PackWriter
from compendium.store.tables import ShardWriter
from compendium.workers import Workers


class Layout:
    def __init__(self, root: Path, compiler: Compiler, public_only: bool, image: str | None) -> None:
        """With no `image` there are no Harbor tasks."""
        self.root, self._compiler, self._is_public, self._image = root, compiler, public_only, image
        self._scratch = Location.of(root / ".scratch")
        self._packs = PackWriter(Path(self._scratch.path, "packs"))
        self.files: dict[str, int] = {}
        """The size of each, by its path."""
        self.tables: dict[str, dict[str, list[str]]] = {}
        """The paths, by table and split."""
        self.contents = Contents()
        self.hash = hashlib.sha256()
        self.hashes: dict[str, Any] = defaultdict(hashlib.sha256)

    def _keep(self, table: str, split: str, paths: Iterable[Path]) -> None:
        (self.root / table).mkdir(exist_ok=True)
        names = self.tables.setdefault(table, {}).setdefault(split, [])
        for path in paths:
            with path.open("rb") as file:
                mark = hashlib.file_digest(file, "sha256").hexdigest()[:16]
            names.append(f"{table}/{split}-{len(names):05d}-{mark}{''.join(path.suffixes)}")
            self.files[names[-1]] = path.rename(self.root / names[-1]).stat().st_size

    def add_split(self, split: str, source: Dataset, advance: Callable[[int], object]) -> None:
        work = list(stretches(source))
        workers = Workers.of("local", None, source.folder, most=max(1, len(work)))
        scratch = Path(self._scratch.path, "splits", split)
        make = PieceMaker(
            source, scratch, self._compiler, self._is_public, self._image, None if workers.are_elsewhere else advance
        )
        with closing(workers.map(make, work)) as pieces:
            for piece in pieces:
                self.contents.merge(piece.contents)
                self.hash.update(piece.marks)
                self.hashes[split].update(piece.marks)
                for table, paths in piece.paths.items():
                    self._keep(table, split, paths)
                for sha256 in piece.large_files:
                    if sha256 not in self._packs:
                        self._packs.add(sha256, blobs.read(sha256))
                if workers.are_elsewhere:
                    advance(piece.contents.sources.total())
        if not self.tables.get("lowerings", {}).get(split):
            raise nothing_to_lower(source, self.contents.skipped)
        if not self._is_public:
            for shard in source.shards("specs"):
                (copy := self._scratch / "copy.parquet").write((source.folder / shard).read())
                self._keep("specs", split, [Path(copy.path)])

    def add_rejections(self, sources: Iterable[Dataset]) -> Mapping[str, int]:
        """A row and the words about it may hold its gold."""
        writer, reasons = ShardWriter(self._scratch / "rejections", REJECTIONS), Counter[str]()
        for row in (row for source in sources for row in source.rows("rejections")):
            reasons[row["reason"]] += 1
            if self._is_public:
                source = Rejection.model_validate({name: row[name] for name in Rejection.model_fields}).source
                row |= {"source": public_source(source).model_dump(), "detail": "", "row": None}
            writer.add(orjson.dumps(row))
        writer.finish()
        self._keep("rejections", "train", (Path(writer.folder.path, name) for name in writer.shards))
        return dict(sorted(reasons.items()))

    def finish_files(self) -> str | None:
        """Keep the packs of the tasks' large files, and return the name of their index if there are any."""
        if not (packs := self._packs.finish()):
            return None
        self._keep("files", "pack", packs)
        self._keep("files", "index", [self._packs.write_index(self.shards("files", "pack"))])
        return self.shards("files", "index")[0]

    def shards(self, table: str, split: str | None = None) -> list[str]:
        splits = self.tables[table]
        return [name.partition("/")[2] for one in splits if split in (None, one) for name in splits[one]]
