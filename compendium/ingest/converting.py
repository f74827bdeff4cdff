"""Turns a file's rows into stored records, in order, wherever there are workers."""

import hashlib
import json
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import chain, islice
from typing import NamedTuple

from compendium import workers as pools
from compendium.ingest.engine import Converter
from compendium.ingest.readers import Row
from compendium.spec.task import Rejection, Source, TaskSpec
from compendium.store.dataset import Stored, stored
from compendium.store.location import Location, watching
from compendium.workers import Workers

Numbered = tuple[int, Row]
_BATCH_ROWS, _BATCH_BYTES = 500, 4 << 20


class Made(NamedTuple):
    record: Stored
    asked: int = 0
    """A hash of what a spec asks."""
    is_named: bool = False
    """Whether a spec chose its own id, which another may choose too."""


def _batches(rows: Iterator[Numbered]) -> Iterator[list[Numbered]]:
    batch, size = [], 0
    for numbered in rows:
        batch.append(numbered)
        size += len(numbered[1].text) + sum(len(cell) for cell in numbered[1].data.values() if isinstance(cell, bytes))
        if len(batch) == _BATCH_ROWS or size > _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    yield from [batch] * bool(batch)


@dataclass(frozen=True)
class _Convert:
    convert: Converter

    def _made(self, record: TaskSpec | Rejection) -> Made:
        if isinstance(record, Rejection):
            return Made(stored(record))
        asked = record.__pydantic_serializer__.to_json(record, include={"steps", "requirements"})
        is_numbered = record.id.endswith(f"-{record.source.row or 0:06d}")
        is_named = self.convert.importer.recipe.builder == "harbor" or not is_numbered
        return Made(stored(record), int.from_bytes(hashlib.blake2b(asked, digest_size=7).digest()), is_named)

    def __call__(self, batch: list[Numbered]) -> tuple[list[Made], list[str], set[Location]]:
        """With the readers' notes, and the places that they read, which a build depends on."""
        with watching() as seen:
            return [self._made(self.convert(row)) for row in batch], self.convert.file.notes, seen


def _as_duplicate(convert: Converter, number: int, spec: Stored) -> Made:
    detail = f"an earlier task is named {spec.name.removeprefix(f'{convert.id_prefix}-')!r} too"
    row = json.loads(json.loads(spec.line)["private"]).get("row", "")
    return Made(
        stored(Rejection(source=Source(**convert.origin, row=number), reason="duplicate", detail=detail, row=row))
    )


def converted(convert: Converter, limit: int | None, names: set[str], engine: str) -> Generator[Made, None, None]:
    """`names` has the ids that earlier tasks chose for themselves, and gets those of this file."""
    file, job, number = convert.file, _Convert(convert), 0
    batches = _batches(islice(enumerate(convert.importer.rows(file)), limit))
    # A file's length is not known, so workers start once it has shown itself long. A builder's rows take longer each.
    here = 0 if engine == "ray" else pools.WORTH_WORKERS // _BATCH_ROWS // (5 if convert.importer.recipe.builder else 1)
    with closing(Workers.of(engine, None, file.place, convert.importer.data).map(job, batches)) as elsewhere:
        for batch, notes, seen in chain(map(job, islice(batches, here)), elsewhere):
            file.notes.extend([note for note in notes if note not in file.notes])
            for place in seen:
                place.note_as_read()
            for made in batch:
                is_taken = not made.record.is_rejection and made.record.name in names
                names.update([made.record.name] * made.is_named)
                yield _as_duplicate(convert, number, made.record) if is_taken else made
                number += 1
