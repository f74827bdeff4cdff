"""Finds many specs by id, in any order, without holding their dataset."""

import threading
from collections import OrderedDict
from functools import cached_property
from typing import Any

import numpy as np

from compendium.spec.task import TaskSpec
from compendium.store.dataset import Dataset, Part

_HELD_BYTES = 256 << 20


class Lookup:
    """Holds 16 bytes for each task, and the parts that were last read. Any thread may ask."""

    def __init__(self, dataset: Dataset) -> None:
        self._dataset, self._lock = dataset, threading.Lock()
        self._held: OrderedDict[Part, Any] = OrderedDict()
        self._held_bytes = 0

    @cached_property
    def _index(self) -> tuple[list[Part], Any, Any, Any]:
        parts = self._dataset.parts()
        ids = (id for part in parts for id in self._dataset.read(part, ["id"])["id"].to_pylist())
        hashes = np.fromiter(map(hash, ids), np.int64)
        order = hashes.argsort()
        return parts, np.array([part.first for part in parts]), hashes[order], order

    def _table(self, part: Part) -> Any:
        if part not in self._held:
            self._held[part] = table = self._dataset.read(part)
            self._held_bytes += table.nbytes
            while self._held_bytes > _HELD_BYTES and len(self._held) > 1:
                self._held_bytes -= self._held.popitem(last=False)[1].nbytes
        self._held.move_to_end(part)
        return self._held[part]

    def get(self, id: str) -> TaskSpec | None:
        with self._lock:
            parts, firsts, hashes, order = self._index
            for position in order[hashes.searchsorted(hash(id)) : hashes.searchsorted(hash(id), "right")].tolist():
                part = parts[firsts.searchsorted(position, "right") - 1]
                (row,) = self._table(part).slice(position - part.first, 1).to_pylist()
                if row["id"] == id:
                    return self._dataset.spec_of(row)
        return None
