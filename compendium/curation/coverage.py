"""Counts tasks by tag, and finds the pairs of tags that no task has."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import product
from typing import Any

from compendium.errors import CompendiumError
from compendium.spec.tags import COVERAGE, DIFFICULTIES, with_parents

NONE = "(none)"


class Coverage:
    def __init__(self) -> None:
        self._sets: Counter[tuple[str, ...]] = Counter()

    def add(self, tags: Iterable[str]) -> None:
        self._sets[tuple(tags)] += 1

    def merge(self, other: "Coverage") -> None:
        self._sets.update(other._sets)

    def _values(self, tags: Sequence[str], namespace: str) -> set[str]:
        """A task counts for its subject's parents too."""
        own = (tag for tag in tags if tag.startswith(f"{namespace}:"))
        return {one.partition(":")[2] for tag in own for one in with_parents(tag)} or {NONE}

    def _counts(self, namespace: str) -> dict[str, int]:
        counts = Counter(dict.fromkeys(DIFFICULTIES if namespace == "difficulty" else (), 0))
        for tags, number in self._sets.items():
            counts.update(dict.fromkeys(self._values(tags, namespace), number))
        return dict(counts) if namespace == "difficulty" else dict(sorted(counts.items()))

    def summary(self, across: Sequence[str] = ()) -> dict[str, Any]:
        """`across` names the two namespaces of the table. By default they are the two most telling that are used."""
        used = {tag.partition(":")[0] for tags in self._sets for tag in tags}
        namespaces = [*COVERAGE, *sorted(used - set(COVERAGE))]
        if across and (len(set(across)) != 2 or len(across) != 2 or not set(across) <= set(namespaces)):
            raise CompendiumError(f"--coverage takes two namespaces, as in subject,shape, of: {', '.join(namespaces)}.")
        across = across or [
            name for name in ("subject", "competency", "difficulty", "shape", "interaction") if name in used
        ]
        found: dict[str, Any] = {"counts": {name: self._counts(name) for name in namespaces if name in used}}
        found["unused"] = [name for name in COVERAGE if name not in used]
        if len(across) > 1:
            rows, columns = across[:2]
            cells = {row: dict.fromkeys(self._counts(columns), 0) for row in self._counts(rows)}
            for tags, number in self._sets.items():
                for row, column in product(self._values(tags, rows), self._values(tags, columns)):
                    cells[row][column] += number
            empty = [
                [row, column]
                for row in cells
                for column, number in cells[row].items()
                if not number and NONE not in (row, column)
            ]
            found["table"] = {"rows": rows, "columns": columns, "cells": cells, "empty": empty}
        return {"coverage": found}
