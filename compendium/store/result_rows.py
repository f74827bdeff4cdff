"""Turns the lines that `result_row` makes into tables and shards. Their messages are copied, and never parsed."""

from collections.abc import Iterator, Sequence
from typing import Any

import orjson
import pyarrow as pa
import pyarrow.parquet as pq

from compendium.store import tables
from compendium.store.location import Location
from compendium.store.results import RESULTS
from compendium.store.tables import GROUP_ROWS, columns_without, compacted, from_json_lines, with_texts

RESULT_SHARD_BYTES = 16 << 20
_GROUP_BYTES = 8 << 20
_LONG_COLUMNS = ("messages", "files", "submissions")
# Quotes inside a row's texts are escaped, so the first match is the row's own field.
_MESSAGES = b',"messages":['


def _split(row: bytes) -> tuple[bytes, bytes | memoryview]:
    """Return a row's other fields, and the JSON of its messages."""
    at = row.find(_MESSAGES)
    if at < 0:  # They are a text of JSON, as in the journal of an earlier release.
        return row, orjson.loads(row)["messages"].encode()
    return row[:at] + b"}", memoryview(row)[at + len(_MESSAGES) - 1 : row.rindex(b"}")]


def _groups(sizes: Sequence[int]) -> Iterator[tuple[int, int]]:
    start = size = 0
    for end, added in enumerate(sizes, 1):
        size += added
        if size >= _GROUP_BYTES or end - start == GROUP_ROWS or end == len(sizes):
            yield start, end
            start, size = end, 0


def _parsed(rows: Sequence[bytes], schema: Any) -> tuple[Any, list[bytes | memoryview]]:
    """Return a table of all but the messages, and the messages."""
    pairs = list(map(_split, rows))
    return from_json_lines(b"\n".join([fields for fields, _ in pairs]), schema), [messages for _, messages in pairs]


def table_of(rows: Sequence[bytes], schema: Any = RESULTS) -> Any:
    """Return the columns of the rows that `schema` names."""
    table, texts = _parsed(rows, schema)
    return with_texts(table, "messages", texts) if "messages" in schema.names else table


def write_results(file: Location, rows: Sequence[bytes], schema: Any = RESULTS) -> None:
    """Write one shard, a few megabytes at a time. Long texts get no dictionary and no statistics, which only cost."""
    short = columns_without(schema, _LONG_COLUMNS)
    table, texts = _parsed(rows, schema)
    buffer = pa.BufferOutputStream()
    with pq.ParquetWriter(
        buffer, schema, compression="zstd", use_dictionary=short, write_statistics=short, write_page_checksum=True
    ) as writer:
        for start, end in _groups(list(map(len, rows))):
            writer.write_table(with_texts(table[start:end], "messages", texts[start:end]))
    file.write(buffer.getvalue().to_pybytes())


class ResultShards:
    """Writes rows to `part-00000.parquet`, `part-00001.parquet`, … in `folder`, with no journal."""

    def __init__(self, folder: Location) -> None:
        self.rows = 0
        self._folder = folder
        self._shards = 0
        self._held: list[bytes] = []
        self._bytes = 0

    def add(self, row: bytes) -> None:
        self._held.append(compacted(row))
        self._bytes += len(row)
        self.rows += 1
        if len(self._held) >= tables.SHARD_ROWS or self._bytes >= RESULT_SHARD_BYTES:
            self.finish()

    def finish(self) -> None:
        if self._held:
            write_results(self._folder / f"part-{self._shards:05d}.parquet", self._held)
            self._shards += 1
            self._held = []
            self._bytes = 0
