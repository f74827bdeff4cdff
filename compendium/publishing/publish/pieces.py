"""Makes the published files of a stretch of specs. The stretches are the same at any number of workers."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import orjson
import pyarrow as pa

from compendium.compiler.lowering import Compiler
from compendium.compiler.targets.harbor.export import not_by_default
from compendium.curation.coverage import Coverage
from compendium.models.messages import text_of
from compendium.publishing.publish.archives import Archives
from compendium.publishing.publish.portable import check_file, check_images
from compendium.spec import blobs
from compendium.spec.lowering import Lowering
from compendium.spec.task import TaskSpec
from compendium.spec.withheld import withheld
from compendium.store import tables
from compendium.store.dataset import SPECS, Dataset, Part
from compendium.store.location import Location
from compendium.store.tables import ShardWriter, compacted

_TEXT = pa.string()
_TEXTS = ("id", "task_id", "encoding", "binding", "variant", "prompt", "messages", "tools", "later", "limits")
LOWERINGS = pa.schema(dict.fromkeys(_TEXTS, _TEXT) | {"tags": pa.list_(_TEXT)})
_PUBLIC_SPECS = pa.schema([field for field in SPECS if field.name not in ("digest", "private")])


@dataclass
class Contents:
    """What the card and the summary say of some specs."""

    counts: Counter[str] = field(default_factory=Counter)
    skipped: Counter[str] = field(default_factory=Counter)
    encodings: Counter[str] = field(default_factory=Counter)
    sources: Counter[tuple[str, str, str | None]] = field(default_factory=Counter)
    labellers: Counter[str] = field(default_factory=Counter)
    coverage: Coverage = field(default_factory=Coverage)

    def add(self, spec: TaskSpec) -> None:
        source = spec.source
        self.sources[source.dataset, source.revision, source.license] += 1
        for labels in spec.labels:
            self.labellers[labels.model] += 1
        self.coverage.add(spec.tags)
        if (seal := spec.valid_seal()) and seal.status == "proved":
            self.counts["proved"] += 1

    def merge(self, later: "Contents") -> None:
        self.counts.update(later.counts)
        self.skipped.update(later.skipped)
        self.encodings.update(later.encodings)
        self.sources.update(later.sources)
        self.labellers.update(later.labellers)
        self.coverage.merge(later.coverage)


class Piece(NamedTuple):
    contents: Contents
    paths: dict[str, list[Path]]
    """The files that were written, by their folder in the published dataset."""
    marks: bytes
    """What these specs add to the dataset's hash."""
    large_files: list[str]
    """The hashes of the files that the dataset keeps for them, in the order of first use."""


def stretches(dataset: Dataset) -> Iterator[list[Part]]:
    stretch: list[Part] = []
    for part in dataset.parts():
        if stretch and part.first - stretch[0].first >= tables.SHARD_ROWS:
            yield stretch
            stretch = []
        stretch.append(part)
    if stretch:
        yield stretch


def _lowering_row(lowering: Lowering) -> bytes:
    return orjson.dumps(
        {
            "id": lowering.id,
            "task_id": lowering.task_id,
            "encoding": lowering.encoding,
            "binding": lowering.binding,
            "variant": lowering.variant or None,
            "prompt": text_of(lowering.messages[-1]),
            "tools": orjson.dumps(lowering.tools).decode() if lowering.tools else "[]",
            "later": orjson.dumps(lowering.later).decode() if lowering.later else "[]",
            "limits": orjson.dumps(lowering.limits).decode(),
            "tags": lowering.tags,
        }
    )


def _public_row(spec: TaskSpec) -> bytes:
    return orjson.dumps(spec.model_dump(exclude={"private", "digest"}) | {"source_row": spec.source.row})


def _paths(writer: ShardWriter) -> list[Path]:
    if writer.rows:
        writer.finish()
    return [Path(writer.folder.path, name) for name in writer.shards]


@dataclass(frozen=True)
class PieceMaker:
    dataset: Dataset
    scratch: Path
    compiler: Compiler
    is_public: bool
    image: str | None
    """With none there are no Harbor tasks."""
    advance: Callable[[int], object] | None = None

    def _lower(self, spec: TaskSpec, digest: str, contents: Contents, archives: Archives | None) -> list[Lowering]:
        made = list(self.compiler.lowerings(spec, contents.skipped, digest=digest))
        if not made:
            contents.counts["unlowered"] += 1
        if archives:
            for_harbor = made
            if not self.compiler.encodings and any(not_by_default(spec, one.encoding) for one in made):
                for_harbor = list(self.compiler.lowerings(spec, None, not_by_default, digest))
            for lowering in for_harbor:
                archives.add(spec, lowering)
        return made

    def __call__(self, stretch: list[Part]) -> Piece:
        folder = self.scratch / str(stretch[0].first)
        specs = ShardWriter(Location.of(folder / "specs"), _PUBLIC_SPECS)
        lowerings = ShardWriter(Location.of(folder / "lowerings"), LOWERINGS, apart="messages")
        archives = Archives(folder / "harbor", self.compiler, self.image) if self.image else None
        contents = Contents()
        marks = bytearray()
        large_files: dict[str, None] = {}
        with closing(archives) if archives else nullcontext():
            for part in stretch:
                for spec, digest in self.dataset.with_digests(part):
                    shown = withheld(spec) if self.is_public else spec
                    check_images(shown)
                    for file in shown.files():
                        check_file(file, spec.id)
                        if file.uri == blobs.URI:
                            large_files[file.hash()] = None
                    contents.add(shown)
                    if self.is_public:
                        specs.add(row := _public_row(shown))
                        marks += row
                    else:
                        marks += f"{spec.id} {digest}\n".encode()
                    for lowering in self._lower(spec, digest, contents, archives):
                        lowerings.add(_lowering_row(lowering), compacted(orjson.dumps(lowering.messages)))
                        contents.encodings[lowering.encoding] += 1
                    if self.advance:
                        self.advance(1)
        paths = {"lowerings": _paths(lowerings)}
        if archives:
            paths["harbor"] = archives.paths
            contents.counts["harbor_tasks"] = archives.tasks
        if self.is_public:
            paths["specs"] = _paths(specs)
        return Piece(contents, paths, bytes(marks), list(large_files))
