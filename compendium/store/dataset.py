"""A dataset: `manifest.json`, `specs/*.parquet`, `rejections/*.parquet`, and large files in `files/`."""

import hashlib
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from typing import Any, NamedTuple

import orjson
import pyarrow as pa
from pydantic import ValidationError

from compendium.errors import CompendiumError, clip, explain
from compendium.spec import blobs
from compendium.spec.lowering import split_id
from compendium.spec.portable import large_files
from compendium.spec.private import Private
from compendium.spec.task import Rejection, TaskSpec
from compendium.spec.withheld import no_private_part
from compendium.store.lean import filled_fields, lean_rows
from compendium.store.location import Location, PathLike
from compendium.store.manifest import (
    MANIFEST,
    Manifest,
    find_manifest,
    kind_of,
    new_manifest,
    read_manifest,
    write_manifest,
)
from compendium.store.packs import read_packed
from compendium.store.tables import (
    ShardWriter,
    arrow_type,
    compacted,
    from_json_lines,
    opened_shard,
    read_shard,
    with_texts,
)

_PUBLIC = {name: arrow_type(field.annotation) for name, field in TaskSpec.model_fields.items() if name != "private"}
SPECS = pa.schema(
    {"id": pa.string(), "digest": pa.string(), "source_row": pa.int64(), **_PUBLIC, "private": pa.string()}
)
REJECTIONS = pa.schema([("source_row", pa.int64()), *arrow_type(Rejection)])
_LARGE = blobs.URI.encode()
_FIELDS = list(TaskSpec.model_fields)
_WITH_FILES = ("steps", "requirements", "private")
SPLITS = ("train", "test")
SHARD_HASHES = "shard_hashes"
"""The manifest's field for the hashes that the shards of specs had when their digests were worked out."""
ORIGIN = ("name", "sources", "made_by", "audit", "public_only")


class Stored(NamedTuple):
    """A record as it is written, so that a worker can do all but the writing."""

    is_rejection: bool
    name: str
    """A spec's id, or a rejection's reason."""
    about: str
    """A spec's digest, or where and why a row was rejected."""
    line: bytes
    """Its row as JSON, but for a spec's private part."""
    private: bytes = b""
    """It is JSON itself, and would have to be encoded and parsed again inside the line."""
    files: tuple[bytes, ...] = ()
    """The large ones, which the dataset keeps."""

    def asked(self) -> bytes:
        """Return the JSON of a spec's steps and requirements. No text can match these keys, as quotes are escaped."""
        return self.line[self.line.index(b',"steps":') : self.line.rindex(b',"success":')]


def stored(record: TaskSpec | Rejection, seal: Mapping[str, Any] | None = None) -> Stored:
    """Return a record as it is written. `seal` has the status and checks of a new one for a spec."""
    if isinstance(record, Rejection):
        line = orjson.dumps(record.model_dump() | {"source_row": record.source.row})
        return Stored(True, record.reason, f"{record.source.file}, {record.detail}", line)
    private, digest = record.private_json_and_digest()
    fields = record.__dict__ | {"digest": digest, "source_row": record.source.row}
    del fields["private"]
    if seal:
        fields["seal"] = {**seal, "digest": digest}
    line = orjson.dumps(fields, vars)
    files = tuple(large_files(record)) if _LARGE in line or _LARGE in private else ()
    return Stored(False, record.id, digest, compacted(line), compacted(private), files)


class DatasetWriter:
    def __init__(self, folder: Location) -> None:
        self.folder = folder
        self.specs = ShardWriter(folder / "specs", SPECS, apart="private")
        self.rejections = ShardWriter(folder / "rejections", REJECTIONS)
        self.reasons: Counter[str] = Counter()
        self._hash = hashlib.sha256()
        self._files: set[str] = set()

    def add(self, record: TaskSpec | Rejection | Stored) -> None:
        is_rejection, name, about, line, private, files = record if isinstance(record, Stored) else stored(record)
        if is_rejection:
            self.reasons[name] += 1
            self.rejections.add(line)
            return
        self._hash.update(f"{name} {about}\n".encode())
        self.specs.add(line, private)
        if files:
            self._keep(files)

    def add_table(self, table: Any, source: "Dataset") -> None:
        """Add specs as `Dataset.batches` gives them. Only those that may name a large file are read."""
        names = zip(table["id"].to_pylist(), table["digest"].to_pylist(), strict=True)
        self._hash.update("".join(f"{id} {digest}\n" for id, digest in names).encode())
        self.specs.add_table(table)
        for batch in table.to_batches():
            buffers = (buffer for name in _WITH_FILES for buffer in batch[name].buffers())
            if any(buffer and _LARGE in buffer.to_pybytes() for buffer in buffers):
                for spec in source.specs_of(batch):
                    self._keep(large_files(spec))

    def _keep(self, files: Iterable[bytes]) -> None:
        for data in files:
            if (sha256 := hashlib.sha256(data).hexdigest()) not in self._files:
                self._files.add(sha256)
                (self.folder / "files" / sha256).write(data)

    def finish(self, **about: Any) -> Manifest:
        self.specs.finish()
        self.rejections.finish()
        manifest = new_manifest(
            "dataset",
            digest=self._hash.hexdigest(),
            specs=self.specs.rows,
            rejections=self.rejections.rows,
            rejections_by_reason=dict(sorted(self.reasons.items())),
            **about,
            shards={"specs": self.specs.shards, "rejections": self.rejections.shards},
            **{SHARD_HASHES: self.specs.hashes},
        )
        write_manifest(self.folder, manifest)
        return manifest

    def add_rejections(self, source: "Dataset") -> None:
        for row in source.rows("rejections", list(Rejection.model_fields)):
            self.add(Rejection.model_validate(row))

    def finish_from(self, source: "Dataset", **about: Any) -> Manifest:
        """For the same rows as `source`, so that its rejections and what it says of its origin still hold."""
        self.add_rejections(source)
        return self.finish(**{name: source.manifest[name] for name in ORIGIN if name in source.manifest} | about)


class Part(NamedTuple):
    """One group of rows of a shard of specs: what is read at once, and handed to a worker."""

    shard: str
    group: int
    first: int
    """The place of its first spec in the dataset."""
    rows: int


@dataclass(frozen=True)
class Dataset:
    folder: Location
    manifest: Manifest
    export: Manifest | None = None
    """The manifest of the export that the dataset was found in, or how it was lowered when it was published."""
    _shard_hashes: dict[str, bytes] = field(default_factory=dict, compare=False, repr=False)

    def __post_init__(self) -> None:
        blobs.offer((self.folder / "files").path, self._large_file)

    def _large_file(self, sha256: str) -> bytes | None:
        files = self.folder / "files"
        if index := self.manifest.get("file_index"):
            return read_packed(files, str(index), sha256)
        return (files / sha256).read() if (files / sha256).is_file() else None

    def __reduce__(self) -> tuple[Any, ...]:
        """So that it offers its files in a worker too."""
        return Dataset, (self.folder, self.manifest, self.export)

    @classmethod
    def open(cls, where: PathLike) -> "Dataset":
        """A dataset, the one inside an export, or a split of a published one, as in `DATASET/test`."""
        folder = Location.of(where)
        if folder.name in SPLITS and not folder.exists() and (whole := find_manifest(folder.parent)):
            return (
                cls._at(folder.parent).splits()[folder.name]
                if folder.name in whole.get("splits", ())
                else cls._at(folder)
            )
        return cls._at(folder)

    @classmethod
    def _at(cls, folder: Location) -> "Dataset":
        manifest = read_manifest(folder, "dataset", "export")
        if kind_of(manifest) == "dataset":
            # Replies to a varied export are to its order of choices, also if its inner dataset is named.
            outer = (find_manifest(folder.parent) or {}) if folder.name == "dataset" else {}
            return cls(folder, manifest, outer if "vary" in outer else manifest.get("published", {}).get("lowered"))
        return cls(folder / "dataset", read_manifest(folder / "dataset", "dataset"), manifest)

    def splits(self) -> dict[str, "Dataset"]:
        whole = {name: value for name, value in self.manifest.items() if name != "splits"}
        return {
            name: replace(self, manifest=whole | part | {"shards": whole["shards"] | {"specs": part["shards"]}})
            for name, part in self.manifest.get("splits", {}).items()
            if name in SPLITS
        }

    def require_private(self, use: str) -> None:
        if self.manifest.get("public_only"):
            raise CompendiumError(f"{self.folder} has no private part, so it cannot be {use}. Give the whole dataset.")

    def shards(self, table: str) -> list[str]:
        # A stranger's manifest must not name a file outside the dataset.
        return [f"{table}/{name.rpartition('/')[2]}" for name in self.manifest["shards"][table]]

    def rows(self, table: str, columns: Sequence[str] | None = None) -> Iterator[dict[str, Any]]:
        count = 0
        for shard in self.shards(table):
            for batch in read_shard(self.folder / shard, columns):
                count += len(batch)
                yield from batch.to_pylist()
        self._check_count(table, count)

    def _check_unchanged(self) -> None:
        """Rows are read late and by place, so a dataset that was made anew would pair replies with other tasks."""
        if (self.manifest.get("digest") or "").encode() not in (self.folder / MANIFEST).read():
            raise CompendiumError(f"{self.folder} was replaced while it was being read. Run the command again.")

    def _check_count(self, table: str, count: int) -> None:
        self._check_unchanged()
        if count != self.manifest[table]:
            raise CompendiumError(
                f"{self.folder} holds {count:,} {table}, and its manifest says {self.manifest[table]:,}. "
                "Import it again."
            )

    def specs(self) -> Iterator[TaskSpec]:
        count = 0
        for shard in self.shards("specs"):
            for batch in read_shard(self.folder / shard, _FIELDS):
                count += len(batch)
                yield from self.specs_of(batch)
        self._check_count("specs", count)

    def specs_of(self, batch: Any) -> Iterator[TaskSpec]:
        fields = [name for name in _FIELDS if name in batch.schema.names]
        return map(self.spec_of, lean_rows(batch.select(fields), TaskSpec))

    def is_untouched(self, shard: str) -> bool:
        """Return whether a shard's digests can be trusted. Another tool may have changed a task and left its digest."""
        if not isinstance(hashes := self.manifest.get(SHARD_HASHES), list):
            return False
        return (self._shard_hashes.get(shard) or self._hash(shard)).hex()[:16] in hashes

    def _hash(self, shard: str) -> bytes:
        self._shard_hashes[shard] = hashlib.sha256((self.folder / shard).read()).digest()
        return self._shard_hashes[shard]

    def batches(self) -> Iterator[Any]:
        """Yield the specs with the columns of `SPECS`. Those of an earlier release or another tool are converted."""
        count = 0
        for shard in self.shards("specs"):
            with opened_shard(self.folder / shard) as parquet:
                is_current = parquet.schema_arrow.equals(SPECS) and self.is_untouched(shard)
            for batch in read_shard(self.folder / shard, None if is_current else _FIELDS):
                count += len(batch)
                if is_current:
                    yield batch.cast(SPECS)  # Parquet has its own name for the items of a list.
                else:
                    records = list(map(stored, self.specs_of(batch)))
                    table = from_json_lines(b"\n".join(record.line for record in records), SPECS)
                    yield from with_texts(table, "private", [record.private for record in records]).to_batches()
        self._check_count("specs", count)

    def _groups(self) -> Iterator[tuple[Part, Any]]:
        """Each part, and what its shard's footer says of it."""
        first = 0
        for shard in self.shards("specs"):
            with opened_shard(self.folder / shard) as parquet:
                groups = list(map(parquet.metadata.row_group, range(parquet.num_row_groups)))
            for number, group in enumerate(groups):
                if group.num_rows:
                    yield Part(shard, number, first, group.num_rows), group
                first += group.num_rows
        self._check_count("specs", first)

    def parts(self) -> list[Part]:
        return [part for part, _ in self._groups()]

    def read(self, part: Part, columns: Sequence[str] = _FIELDS) -> Any:
        with opened_shard(self.folder / part.shard) as parquet:
            self._check_unchanged()
            return parquet.read_row_group(part.group, list(columns), use_threads=False)

    def specs_in(self, part: Part) -> Iterator[TaskSpec]:
        return map(self.spec_of, self.rows_in(part))

    def with_digests(self, part: Part) -> Iterator[tuple[TaskSpec, str]]:
        """Yield a part's specs, each with its digest, which is slow to work out and is read where it can be trusted."""
        if not self.is_untouched(part.shard):
            return ((spec, spec.digest) for spec in self.specs_in(part))
        with opened_shard(self.folder / part.shard) as parquet:
            self._check_unchanged()
            columns = filled_fields(parquet, part.group, ("source", "steps", "requirements"))
            table = parquet.read_row_group(part.group, columns, use_threads=False)
        specs = chain.from_iterable(map(self.specs_of, table.to_batches()))
        return zip(specs, table["digest"].to_pylist(), strict=True)

    def rows_in(self, part: Part) -> list[dict[str, Any]]:
        return [row for batch in self.read(part).to_batches() for row in lean_rows(batch, TaskSpec)]

    def specs_where(self, column: str, value: str | int) -> Iterator[TaskSpec]:
        """Reads one column of the parts whose range holds `value`, and the rest only of a part that has it."""
        for part, group in self._groups():
            chunks = (chunk for chunk in map(group.column, range(group.num_columns)) if chunk.path_in_schema == column)
            known = next(chunks).statistics
            if known is None or not known.has_min_max or known.min <= value <= known.max:
                cells = self.read(part, [column])[column].to_pylist()
                for at in (at for at, cell in enumerate(cells) if cell == value):
                    yield self.spec_of(self.read(part).slice(at, 1).to_pylist()[0])

    def find(self, task: str | int | None) -> tuple[TaskSpec, str | None, str]:
        """The spec, and the encoding and variant if `task` is a lowering's id."""
        if (first := next(self.specs(), None)) is None:
            raise CompendiumError(f"{self.folder} has no tasks. Give another dataset.")
        if task is None:
            return first, None, ""
        name = str(task)
        for id, encoding, variant in ((name, None, ""), split_id(name)):
            for spec in self.specs_where("id", id) if id else ():
                return spec, encoding, variant
        if name.isdecimal() and len(name) < 18:
            found = list(islice(self.specs_where("source_row", int(name)), 2))
            if len(found) > 1:
                raise CompendiumError(f"Row {name} fits several tasks ({found[0].id}, {found[1].id}). Give an id.")
            if found:
                return found[0], None, ""
            for row in self.rows("rejections", ["source_row", "reason", "detail"]):
                if row["source_row"] == int(name):
                    raise CompendiumError(f"Row {name} was rejected as {row['reason']}: {row['detail']}.")
        raise CompendiumError(
            f"{self.folder} has no task {clip(name)!r}. Give an id like {first.id!r}, or a source row."
        )

    def spec_of(self, row: dict[str, Any]) -> TaskSpec:
        try:
            stored = row.get("private")
            # The validators are called directly, which is a tenth faster than through `model_validate`.
            private = Private.__pydantic_validator__.validate_json(stored) if stored else None
            row["private"] = private or no_private_part(len(row["steps"]))
            spec: TaskSpec = TaskSpec.__pydantic_validator__.validate_python(row)
            return spec
        except ValidationError as error:
            raise CompendiumError(
                f"{self.folder}: spec {row['id']!r} is not valid ({explain(error)}). Import it again."
            ) from None

    def copy_to(self, folder: Location) -> None:
        files = [f"files/{name}" for name in (self.folder / "files").names()]
        for shard in self.shards("specs") + self.shards("rejections") + files:
            (folder / shard).write((self.folder / shard).read())
        write_manifest(folder, {name: value for name, value in self.manifest.items() if name != "published"})

    def fingerprint(self) -> str:
        """A hash of the stored bytes, which shows an edit that the manifest does not know of."""
        return hashlib.sha256(b"".join(map(self._hash, self.shards("specs")))).hexdigest()[:16]

    def identity(self) -> dict[str, Any]:
        """How exports and runs name the dataset that they came from."""
        return {name: self.manifest.get(name) for name in ("name", "digest", "specs")}


def open_splits(where: PathLike) -> dict[str, Dataset]:
    """The splits of a mix or a published dataset. Any other dataset is all `train`."""
    folder = Location.of(where)
    if (manifest := find_manifest(folder)) and kind_of(manifest) == "splits":
        return {name: Dataset.open(f"{os.fspath(where).rstrip('/')}/{name}") for name in SPLITS}
    return (dataset := Dataset.open(where)).splits() or {"train": dataset}


def joined_splits(where: PathLike, folder: Location) -> Dataset:
    """Return the dataset at `where`. The two of a mix become one in `folder`, with splits as a published one has."""
    manifest = find_manifest(Location.of(where))
    if not manifest or kind_of(manifest) != "splits":
        return Dataset.open(where)
    splits = open_splits(where)
    writer = DatasetWriter(folder)
    parts = {}
    for name, split in splits.items():
        before = len(writer.specs.shards)
        for spec in split.specs():
            writer.add(spec)
        writer.specs.finish()
        parts[name] = {"specs": split.manifest["specs"], "shards": writer.specs.shards[before:]}
    writer.finish_from(splits["train"], splits=parts)
    return Dataset(folder, read_manifest(folder, "dataset"))


def read_specs(dataset: PathLike) -> Iterator[TaskSpec]:
    """Stream the specs of a dataset or an export, in their stored order."""
    return Dataset.open(dataset).specs()
