"""The office's tables, and what its tools share."""

from __future__ import annotations

import csv
import io
import json
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from typing import Any

Row = Mapping[str, Any]

_MOMENTS = ("event_start", "due_date", "last_contact_date", "follow_up_by")
_CASED = ("status", "list_name", "board")
_WORDY_DATES = ("%m/%d/%Y", "%Y/%m/%d", "%B %d, %Y", "%b %d, %Y", "%d %B %Y", "%Y-%m-%d")
_WORDY_TIMES = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I %p", " %I%p")


class Refused(Exception):
    """The call changes nothing, and this message is its result."""


@lru_cache(maxsize=32)
def read_csv(data: bytes, columns: tuple[str, ...]) -> tuple[Row, ...]:
    """Every cell is text, and an empty one is missing. Rows are shared by all attempts, and never changed."""
    reader = csv.DictReader(io.StringIO(data.decode("utf-8-sig"), newline=""))
    for name in set(columns) - set(reader.fieldnames or ()):
        raise ValueError(f"it has no column {name!r}")
    rows = tuple({name: row[name] or None for name in columns} for row in reader)
    # A row of totals or a spreadsheet's serial dates would fail the agent's searches.
    for name in set(columns) & {"event_start", "sent_datetime", "date_of_visit"}:
        for number, row in enumerate(rows, 1):
            try:
                moment(row[name] or "")
            except ValueError as error:
                raise ValueError(f"row {number}, {name}: {error}") from None
    return rows


def moment(text: str) -> datetime:
    """Raises `ValueError`."""
    with suppress(ValueError):
        return datetime.fromisoformat(text.strip().removesuffix("Z")).replace(tzinfo=None)
    for form in (date + time for date in _WORDY_DATES for time in _WORDY_TIMES):
        with suppress(ValueError):
            return datetime.strptime(text.strip(), form)
    raise ValueError(f"{text[:80]!r} is not a date. Write it as YYYY-MM-DD HH:MM:SS")


def containing(pattern: str) -> Callable[[str | None], bool]:
    """A search in any case. A pattern that could take for ever is refused, as it would hold up every attempt."""
    if re.search(r"\)[*+{]|\\\d", pattern) or len(re.findall(r"[*+?{(]", pattern)) > 3:
        raise ValueError("the pattern is too complex")
    try:
        search = re.compile(pattern, re.IGNORECASE).search
    except (re.error, OverflowError) as error:
        raise ValueError(f"bad pattern: {error}") from None
    return lambda cell: bool(search((cell or "")[:100]))


def require(**given: str) -> None:
    for name in (name for name, value in given.items() if not value):
        raise Refused(f"No {name} was given.")


def one_of(name: str, value: str, allowed: Iterable[str]) -> None:
    if value not in allowed:
        raise Refused(f"That is not a valid {name}. Choose from: {', '.join(allowed)}.")


def paged(things: str, rows: list[Row], page: int, size: int) -> Any:
    if size < 1:
        raise ValueError("page_size must be 1 or more")
    if not rows:
        return f"No {things} found."
    pages = -(-len(rows) // size)
    page = max(1, min(page, pages))
    about = {f"total_{things}": len(rows), "page": page, "page_size": size, "total_pages": pages}
    return {things: rows[(page - 1) * size : page * size], "pagination": about}


def _meaning(column: str, value: str | None) -> str:
    """What two cells must share to count as the same."""
    text = (value or "").strip()
    with suppress(ValueError):
        if column in _MOMENTS and not re.search(r":\d\d(?:\.\d+)? ?[-+](?!00:?00)\d", text):  # No other time zone.
            return moment(text).isoformat(" ")
        if column == "duration":
            return str(int(text))
    return text if column in _CASED else text.lower()


class Table:
    """The first column is the id."""

    def __init__(self, noun: str, seed: tuple[Row, ...], columns: tuple[str, ...], id_digits: int = 8) -> None:
        self.noun, self.seed, self.columns, self.id_digits = noun, seed, columns, id_digits
        self._rows = dict(enumerate(seed))
        self._next = len(seed)

    @property
    def rows(self) -> list[Row]:
        return list(self._rows.values())

    def _places(self, id: str) -> list[int]:
        places = [place for place, row in self._rows.items() if row[self.columns[0]] == id]
        if not places:
            raise Refused(f"{self.noun} not found.")
        return places

    def get(self, id: str) -> Row:
        return self._rows[self._places(id)[0]]

    def field(self, id: str, name: str) -> Row:
        row = self.get(id)
        one_of("field", name, self.columns)
        return {name: row[name]}

    def add(self, **cells: str | None) -> str:
        ids = (row[self.columns[0]] or "" for row in self._rows.values())
        id = str(max((int(id) for id in ids if id.isdecimal() and len(id) < 20), default=-1) + 1).zfill(self.id_digits)
        self._rows[self._next] = {name: cells.get(name) for name in self.columns} | {self.columns[0]: id}
        self._next += 1
        return id

    def delete(self, id: str) -> str:
        for place in self._places(id):
            del self._rows[place]
        return f"{self.noun} deleted successfully."

    def update(self, id: str, name: str, value: str) -> str:
        require(new_value=value)
        places = self._places(id)
        one_of("field", name, self.columns)
        for place in places:
            self._rows[place] = {**self._rows[place], name: value}
        return f"{self.noun} updated successfully."

    def changes(self) -> dict[str, Any]:
        """How it differs from its seed. A new row's id says only in which order rows were added, so it is left out."""
        changed: dict[str, Any] = {}
        for place, old in enumerate(self.seed):
            if (new := self._rows.get(place)) is None:
                changed[old[self.columns[0]]] = None
            elif new is not old:
                cells = {name: _meaning(name, new[name]) for name in self.columns}
                if cells := {name: cell for name, cell in cells.items() if cell != _meaning(name, old[name])}:
                    changed[old[self.columns[0]]] = cells
        new_rows = (row for place, row in self._rows.items() if place >= len(self.seed))
        added = [{name: _meaning(name, row[name]) for name in self.columns[1:]} for row in new_rows]
        return {"changed": changed, "added": sorted(added, key=json.dumps)}
