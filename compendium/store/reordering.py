"""Puts the rows of a table that is too large for memory in another order."""

from array import array
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc

LEFT_OUT = -1


def _as_array(numbers: Sequence[int]) -> Any:
    """`pa.array` would import pandas, which takes half a second."""
    return pa.Array.from_buffers(pa.int64(), len(numbers), [None, pa.py_buffer(array("q", numbers))])


class Reordering:
    """Rows wait in `file`, gathered by the stretch of `rows` places that they go to. One stretch is read at a time."""

    def __init__(self, file: IO[bytes], schema: Any, rows: int) -> None:
        self._file, self._rows = file, rows
        self._schema = schema.append(pa.field("place", pa.int64()))
        self._pieces: dict[int, list[tuple[int, int]]] = defaultdict(list)
        self._waiting: list[Any] = []
        self._places: list[int] = []

    def add(self, batch: Any, places: Sequence[int]) -> None:
        """Take a batch, with the place that each of its rows goes to, or `LEFT_OUT`."""
        self._waiting.append(pa.RecordBatch.from_arrays([*batch.columns, _as_array(places)], schema=self._schema))
        self._places += places
        if len(self._places) >= self._rows:
            self._share_out()

    def _share_out(self) -> None:
        """Write a piece for each stretch. A piece costs about the same however few rows it has, so batches wait."""
        by_stretch: dict[int, list[int]] = defaultdict(list)
        for row, place in enumerate(self._places):
            if place != LEFT_OUT:
                by_stretch[place // self._rows].append(row)
        placed = pa.Table.from_batches(self._waiting, self._schema).combine_chunks()
        self._waiting = []
        self._places = []
        for stretch, rows in by_stretch.items():
            for piece in placed.take(_as_array(rows)).to_batches():
                self._pieces[stretch].append((self._file.tell(), self._file.write(piece.serialize())))

    def tables(self) -> Iterator[Any]:
        """Yield the rows in their new order, once all have been added."""
        self._share_out()
        for stretch in sorted(self._pieces):
            batches = []
            for offset, size in self._pieces[stretch]:
                self._file.seek(offset)
                batches.append(pa.ipc.read_record_batch(pa.py_buffer(self._file.read(size)), self._schema))
            table = pa.Table.from_batches(batches)
            yield table.take(pc.sort_indices(table["place"])).drop_columns("place")


def rows_at(table: Any, rows: Sequence[int]) -> Any:
    return table if len(rows) == len(table) else table.take(_as_array(rows))
