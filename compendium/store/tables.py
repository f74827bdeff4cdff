"""Sharded Parquet tables, written and read a batch at a time."""

import types
import typing
from array import array
from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate
from typing import IO, Any

import orjson
import pyarrow as pa
import pyarrow.json
import pyarrow.parquet as pq
from pydantic import BaseModel

from compendium.errors import CompendiumError, clip
from compendium.store.inventory import short_hash
from compendium.store.location import Location

SHARD_ROWS = 20_000
SHARD_BYTES = 64 << 20
GROUP_ROWS = 2_000
_LONG = {"steps.list.element.instructions", "private", "prompt", "messages"}
_UNIQUE = {"id", "task_id", "digest", "source_row", "source.row"}
_SCALARS = {str: pa.string(), int: pa.int64(), float: pa.float64(), bool: pa.bool_()}


def arrow_type(annotation: Any) -> Any:
    """The column type of a record's field, so that the two cannot drift apart."""
    origin, args = typing.get_origin(annotation), typing.get_args(annotation)
    if origin in (typing.Annotated, typing.Union, types.UnionType):
        return arrow_type(args[0])
    if origin is typing.Literal:
        return pa.string()
    if origin is tuple:
        return pa.list_(arrow_type(args[0]))
    if issubclass(annotation, BaseModel):
        return pa.struct({name: arrow_type(field.annotation) for name, field in annotation.model_fields.items()})
    return _SCALARS[annotation]


def from_json_lines(lines: bytes | bytearray, schema: Any) -> Any:
    """Arrow's own parser builds nested columns much faster than Python objects can be converted."""
    if not lines:  # `schema.empty_table()` would import pandas, which takes half a second.
        return pa.Table.from_batches([], schema)
    try:
        return pyarrow.json.read_json(
            pa.BufferReader(lines),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(lines) + 1),
            pyarrow.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="ignore"),
        )
    except pa.ArrowInvalid:  # Some releases refuse a line of over a megabyte.
        return pa.Table.from_pylist([orjson.loads(line) for line in lines.splitlines()], schema)


def compacted(data: bytes) -> bytes:
    """Return a copy to hold on to. What orjson returns keeps at least 8 KB, however short it is."""
    return bytes(memoryview(data))


def with_texts(table: Any, name: str, texts: Sequence[bytes | memoryview]) -> Any:
    """Return the table with these texts, which are UTF-8, in its column `name`."""
    offsets = array("i", accumulate(map(len, texts), initial=0))
    column = pa.StringArray.from_buffers(len(texts), pa.py_buffer(offsets), pa.py_buffer(b"".join(texts)))
    return table.set_column(table.schema.get_field_index(name), name, column)


def _leaves(path: str, kind: Any) -> Iterator[str]:
    if pa.types.is_list(kind):
        yield from _leaves(f"{path}.list.element", kind.value_type)
    elif pa.types.is_struct(kind):
        for field in kind:
            yield from _leaves(f"{path}.{field.name}", field.type)
    else:
        yield path


def columns_without(schema: Any, left_out: Container[str]) -> list[str]:
    """Return the paths of a schema's Parquet columns, but for those in `left_out`."""
    return [leaf for field in schema for leaf in _leaves(field.name, field.type) if leaf not in left_out]


def write_shard(file: Location, table: Any) -> str:
    """Write a table, and return the hash of the file. A column gets no dictionary or statistics that only cost."""
    short = columns_without(table.schema, _LONG)
    buffer = pa.BufferOutputStream()
    pq.write_table(
        table,
        buffer,
        GROUP_ROWS,
        compression="zstd",
        use_dictionary=[leaf for leaf in short if leaf not in _UNIQUE],
        write_statistics=short,
        write_page_checksum=True,
    )
    data = buffer.getvalue().to_pybytes()
    file.write(data)
    return short_hash(data)


def parquet_file(stream: IO[bytes], buffer_size: int = 0) -> Any:
    """Open Parquet so that only the calling thread touches `stream`. Read it with `use_threads=False`.

    With `pre_buffer`, Arrow's I/O threads read the stream and keep Python's buffers for a moment afterwards. If one
    frees a buffer while the interpreter exits, Python ends that thread inside a C++ destructor, and the process aborts.
    With no `buffer_size`, each column of a row group is read whole.
    """
    return pq.ParquetFile(stream, pre_buffer=False, buffer_size=buffer_size, page_checksum_verification=True)


@contextmanager
def opened_shard(file: Location) -> Iterator[Any]:
    with file.open() as stream:
        try:
            yield parquet_file(stream)
        except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
            raise CompendiumError(f"{file} is damaged ({clip(error)}). Restore it, or make it again.") from None


def read_shard(file: Location, columns: Sequence[str] | None = None) -> Iterator[Any]:
    """Record batches."""
    with opened_shard(file) as parquet:
        yield from parquet.iter_batches(GROUP_ROWS, columns=columns, use_threads=False)


class ShardWriter:
    """Writes rows, given either as JSON or as tables, to `part-00000.parquet`, `part-00001.parquet`, … in `folder`."""

    def __init__(self, folder: Location, schema: Any, apart: str | None = None) -> None:
        """The text of the column `apart` is given beside each row's JSON."""
        self.folder, self.schema = folder, schema
        self._apart = apart
        self._texts: list[bytes] = []
        self.shards: list[str] = []
        self.hashes: list[str] = []
        self.rows = 0
        self._lines = bytearray()
        self._tables: list[Any] = []
        self._bytes = 0

    def add(self, row: bytes, text: bytes = b"") -> None:
        self._lines += row
        self._lines += b"\n"
        if self._apart:
            self._texts.append(text)
        self._bytes += len(row) + len(text)
        self.rows += 1
        if self.rows % SHARD_ROWS == 0 or self._bytes >= SHARD_BYTES:
            self.finish()
        elif self.rows % GROUP_ROWS == 0:  # Its lines are still in the processor's caches.
            self._parse()

    def _parse(self) -> None:
        if self._lines:
            table = from_json_lines(self._lines, self.schema)
            self._tables.append(with_texts(table, self._apart, self._texts) if self._apart else table)
            self._lines = bytearray()
            self._texts = []

    def add_table(self, table: Any) -> None:
        self._parse()
        self._tables.append(table)
        self._bytes += 2 * table.nbytes  # About the size of the same rows as JSON.
        self.rows += len(table)
        if sum(map(len, self._tables)) >= SHARD_ROWS or self._bytes >= SHARD_BYTES:
            self._flush()

    def finish(self) -> None:
        """An empty table still gets a shard, so that readers find its columns."""
        self._parse()
        if any(map(len, self._tables)) or not self.shards:
            self._flush()

    def _flush(self) -> None:
        self.shards.append(f"part-{len(self.shards):05d}.parquet")
        table = pa.concat_tables(self._tables) if self._tables else from_json_lines(b"", self.schema)
        self.hashes.append(write_shard(self.folder / self.shards[-1], table))
        self._tables = []
        self._bytes = 0
