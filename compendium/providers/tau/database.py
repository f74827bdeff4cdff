"""What the domains share."""

from __future__ import annotations

import copy
import json
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, ClassVar

from compendium.providers.toolbox import Toolbox, tool

Record = dict[str, Any]


@lru_cache(maxsize=4)
def _parsed(data: bytes) -> Any:
    return json.loads(data)


class Database(Toolbox):
    """Attempts share the parsed seed, and each copies a record when it first takes it.

    The setting `calls` is what was done before the task starts. With `count_transfer`, a transfer is part of the state.
    """

    version = "1"
    tables: ClassVar[tuple[str, ...]]

    def __init__(self, settings: Mapping[str, Any], files: Mapping[str, bytes]) -> None:
        self._seed: Any = _parsed(files["db.json"]) if "db.json" in files else None
        if not isinstance(self._seed, dict) or not all(isinstance(self._seed.get(name), dict) for name in self.tables):
            raise ValueError(f"the seed needs a db.json with the tables {', '.join(self.tables)}")
        self._own: dict[str, dict[str, Record]] = {name: {} for name in self.tables}
        self._counts_transfer, self._transferred = bool(settings.get("count_transfer")), False
        for call in settings.get("calls", ()):
            self.call(call["name"], call["arguments"])
        self._start = copy.deepcopy(self._own)

    def records(self, table: str) -> dict[str, Record]:
        """To read, and not to change."""
        return {**self._seed[table], **self._own[table]}

    def record(self, table: str, id: str) -> Record:
        if id not in self._own[table]:
            if id not in self._seed[table]:
                raise ValueError(f"{table[:-1].capitalize()} not found")
            self._own[table][id] = copy.deepcopy(self._seed[table][id])
        return self._own[table][id]

    def insert(self, table: str, id: str, record: Record) -> None:
        self._own[table][id] = record

    @tool
    def transfer_to_human_agents(self, summary: str) -> str:
        """Hand the user to a person, with a summary. Only if they ask for one, or the policy and tools cannot help."""
        self._transferred = True
        return "Transfer successful"

    def state(self) -> dict[str, Any]:
        """The records that differ from those at the start."""
        changed = {
            name: {id: one for id, one in own.items() if one != self._start[name].get(id, self._seed[name].get(id))}
            for name, own in self._own.items()
        }
        transfer = {"transferred": True} if self._counts_transfer and self._transferred else {}
        return {name: copy.deepcopy(records) for name, records in changed.items() if records} | transfer
