"""Writes a run's results so that each attempt is on disk the moment that it ends, and only once.

Rows are appended to a journal, the segment `NNNNN.jsonl`. A full segment is sealed: its rows go to
`results/part-NNNNN.parquet`, its `infra_error` rows apart to `results/retry-NNNNN.parquet`, and then it is deleted. A
segment that has its shard is not sealed again, so a kill at any point loses and doubles nothing. Resuming deletes the
`retry` shards, which plans those attempts again.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import pyarrow as pa

from compendium.errors import CompendiumError
from compendium.grading.verdict import Status
from compendium.store.inventory import FOREIGN
from compendium.store.journal import Journal, check_journal, journal_folder, read_journal
from compendium.store.location import Location
from compendium.store.output import in_the_way
from compendium.store.result_rows import RESULT_SHARD_BYTES, table_of, write_results
from compendium.store.results import RESULTS, read_result_shard, shard_names
from compendium.store.tables import SHARD_ROWS, opened_shard

_RETRY = "retry-"
_SHARD, _SEGMENT = re.compile(r"(?:part|retry)-\d{5,}\.parquet"), re.compile(r"\d{5,}\.jsonl")
_ROW_START = b'{"lowering_id"'
# Quotes inside a row's texts are escaped and its messages come last, so the first match is its own status.
_STATUS = re.compile(rb'"status": ?"(\w+)"')
_FAULTED = Status.INFRA_ERROR.value.encode()


def _has_faulted(row: bytes) -> bool:
    status = _STATUS.search(row)
    return status is not None and status[1] == _FAULTED


def _whole_rows(segment: Path) -> list[bytes]:
    return [line for _, line, row in read_journal(segment) if isinstance(row, dict)]


def own_files(run: Location, run_id: str) -> list[Location]:
    """Return the run's shards and segments. Any other file that would be read, changed or deleted as one is refused."""
    journal = Location.of(journal_folder(run, run_id))
    shards = [run / "results" / name for name in shard_names(run)]
    segments = [journal / name for name in journal.names() if name.endswith(".jsonl")]
    for place in (run / "results", journal, *shards, *segments):
        if place.is_link():
            in_the_way(place, FOREIGN)
    for shard in shards:
        is_ours = bool(_SHARD.fullmatch(shard.name))
        if is_ours:
            with opened_shard(shard) as parquet:
                is_ours = {"lowering_id", "position"} <= set(parquet.schema_arrow.names)
        if not is_ours:
            raise CompendiumError(f"{shard} holds rows that this run did not write. Remove the added file.")
    for segment in segments:
        if not _SEGMENT.fullmatch(segment.name):
            in_the_way(segment, FOREIGN)
        check_journal(Path(segment.path), _ROW_START)
    return shards + segments


class ResultsWriter:
    def __init__(self, run: Location, run_id: str) -> None:
        self.run, self.folder = run, journal_folder(run, run_id)
        self._number = 0
        self._segment: Journal | None = None
        self._rows: list[bytes] = []

    def recover(self) -> None:
        """Take in what an earlier process left, and forget its faults."""
        for segment in sorted(self.folder.glob("*.jsonl")):
            if int(segment.stem) < self._next_number():  # It was sealed, or the run went on from another machine.
                segment.unlink()
            else:
                self._seal(segment, _whole_rows(segment))
        for name in shard_names(self.run):
            if name.startswith(_RETRY):
                (self.run / "results" / name).remove()
        self._number = self._next_number()

    def _next_number(self) -> int:
        kept = (name for name in shard_names(self.run) if not name.startswith(_RETRY))
        return max((int(re.sub(r"\D", "", name) or 0) + 1 for name in kept), default=0)

    def extend(self, rows: Iterable[bytes]) -> None:
        """Add rows to the journal, with one write for as many as fit its segment."""
        lines = []
        size = self._segment.size if self._segment else 0
        for row in rows:
            lines.append(row + b"\n")  # This is a copy, as what orjson returns holds on to 8 KB.
            size += len(row) + 1
            if len(self._rows) + len(lines) >= SHARD_ROWS or size >= RESULT_SHARD_BYTES:
                self._write(lines)
                self.flush()
                lines = []
                size = 0
        if lines:
            self._write(lines)

    def _write(self, lines: list[bytes]) -> None:
        if self._segment is None:
            self._segment = Journal(self.folder / f"{self._number:05d}.jsonl")
        self._segment.append(b"".join(lines))
        self._rows += lines

    def flush(self) -> None:
        segment, rows = self._segment, self._rows
        if segment is not None:
            self._segment = None
            self._rows = []
            self._number += 1
            segment.close()
            self._seal(segment.path, rows)

    def close(self) -> None:
        self.flush()
        if self.folder.is_dir() and not any(self.folder.iterdir()):
            self.folder.rmdir()

    def _seal(self, segment: Path, rows: list[bytes]) -> None:
        groups: dict[str, list[bytes]] = {}
        for row in rows:
            groups.setdefault(_RETRY if _has_faulted(row) else "part-", []).append(row)
        for prefix, group in groups.items():
            write_results(self.run / "results" / f"{prefix}{segment.stem}.parquet", group)
        segment.unlink()


def parts_so_far(run: Location, run_id: str | None, columns: list[str]) -> tuple[list[str], list[Any]]:
    """Return the shards of a run that may be unfinished, and tables of the rows that only its journal holds."""
    unsealed, schema = {}, pa.schema([RESULTS.field(name) for name in columns])
    for segment in sorted(journal_folder(run, run_id).glob("*.jsonl")) if run_id else ():
        with suppress(FileNotFoundError):  # A live run has just sealed it.
            unsealed[f"{segment.stem}.parquet"] = table_of(_whole_rows(segment), schema)
    return [name for name in shard_names(run) if name.partition("-")[2] not in unsealed], list(unsealed.values())


def read_so_far(run: Location, run_id: str | None, columns: list[str]) -> Iterator[Any]:
    """Yield record batches, in no set order."""
    shards, tables = parts_so_far(run, run_id, columns)
    yield from (batch for table in tables for batch in table.to_batches())
    for name in shards:
        yield from read_result_shard(run / "results" / name, columns)
