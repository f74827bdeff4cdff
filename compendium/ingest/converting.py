"""Turns a file's rows into stored records, in order, wherever there are workers."""

import hashlib
import json
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any, NamedTuple

from compendium import workers as pools
from compendium.ingest.engine import Converter
from compendium.ingest.readers import Row
from compendium.spec.task import Rejection, Source, TaskSpec
from compendium.store.dataset import Stored, stored
from compendium.store.location import Location, watching
from compendium.workers import Workers

Numbered = tuple[int, tuple[Any, ...]]
_BATCH_ROWS, _BATCH_BYTES = 500, 4 << 20


class Made(NamedTuple):
    record: Stored
    asked: int = 0
    """A hash of what a spec asks."""


def _batches(rows: Iterator[Row]) -> Iterator[list[Numbered]]:
    batch: list[Numbered] = []
    size = 0
    for number, row in enumerate(rows):
        batch.append((number, tuple(row)))
        size += len(row.text)
        if bytes in map(type, row.data.values()):
            size += sum(len(cell) for cell in row.data.values() if isinstance(cell, bytes))
        if len(batch) == _BATCH_ROWS or size > _BATCH_BYTES:
            yield batch
            batch = []
            size = 0
    if batch:
        yield batch


@dataclass(frozen=True)
class _Convert:
    """Converts a batch. Rows and records travel as plain tuples, which are pickled several times faster."""

    convert: Converter

    def _made(self, record: TaskSpec | Rejection) -> tuple[Any, ...]:
        """Return the fields of `Stored`, a hash of what a spec asks, and whether it chose its own id."""
        kept = stored(record)
        if isinstance(record, Rejection):
            return *kept, 0, False
        is_numbered = record.id.endswith(f"-{record.source.row or 0:06d}")
        is_named = self.convert.importer.recipe.builder == "harbor" or not is_numbered
        return *kept, int.from_bytes(hashlib.blake2b(kept.asked(), digest_size=7).digest()), is_named

    def __call__(self, batch: list[Numbered]) -> tuple[list[tuple[Any, ...]], list[str], set[Location]]:
        """Return the records, the readers' notes, and the places that they read, which a build depends on."""
        with watching() as seen:
            made = [self._made(self.convert(number, Row._make(row))) for number, row in batch]
        return made, self.convert.file.notes, seen


def _as_duplicate(convert: Converter, number: int, spec: Stored) -> Made:
    detail = f"an earlier task is named {spec.name.removeprefix(f'{convert.id_prefix}-')!r} too"
    row = json.loads(spec.private).get("row", "")
    return Made(
        stored(Rejection(source=Source(**convert.origin, row=number), reason="duplicate", detail=detail, row=row))
    )


def converted(convert: Converter, limit: int | None, names: set[str], engine: str) -> Generator[Made, None, None]:
    """`names` has the ids that earlier tasks chose for themselves, and gets those of this file."""
    file, job, number = convert.file, _Convert(convert), 0
    batches = _batches(islice(convert.importer.rows(file), limit))
    # A file's length is not known, so workers start once it has shown itself long. A builder's rows take longer each.
    here = 0 if engine == "ray" else pools.WORTH_WORKERS // _BATCH_ROWS // (5 if convert.importer.recipe.builder else 1)
    with closing(Workers.of(engine, None, file.place, convert.importer.data).map(job, batches)) as elsewhere:
        for batch, notes, seen in chain(map(job, islice(batches, here)), elsewhere):
            file.notes.extend([note for note in notes if note not in file.notes])
            for place in seen:
                place.note_as_read()
            for made in batch:
                record = Stored(*made[:-2])
                asked, is_named = made[-2:]
                if record.name in names and not record.is_rejection:
                    yield _as_duplicate(convert, number, record)
                else:
                    yield Made(record, asked)
                if is_named:
                    names.add(record.name)
                number += 1
