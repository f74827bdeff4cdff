"""Finds a step that holds another's whole question, which likeness misses if much else is around it."""

from collections import defaultdict
from collections.abc import Iterator

from compendium.curation.duplicates import words_of
from compendium.grading.verifiers.choice import LETTERS
from compendium.spec.task import TaskSpec

_OPENING, _TELLING = 4, 20
"""A question of fewer words than the second may be any task's, so it takes the same gold too."""


def _steps(spec: TaskSpec) -> Iterator[tuple[tuple[str, ...], str | None, bool]]:
    """Each step's words, its gold, and whether the words are all that it asks."""
    needs = spec.requirements
    for step, check in zip(spec.steps, spec.private.checks, strict=True):
        gold = dict(zip(LETTERS, step.choices, strict=False)).get(check.oracle or "", check.oracle)
        has_more = step.choices or step.files or step.images or step.functions or needs.tools or needs.workspace
        is_whole = not has_more and all(turn.role == "system" for turn in step.messages)
        yield tuple(words_of(step.instructions)), gold and " ".join(words_of(gold)), is_whole


class Questions:
    def __init__(self) -> None:
        self._lengths = defaultdict[int, set[int]](set)
        self._owners: dict[int, int] = {}

    def add(self, position: int, spec: TaskSpec) -> None:
        for words, gold, is_whole in _steps(spec):
            needs_gold = not is_whole or len(words) < _TELLING
            if len(words) >= _OPENING and (gold or not needs_gold):
                self._lengths[hash(words[:_OPENING])].add(len(words))
                self._owners.setdefault(hash((words, gold if needs_gold else None)), position)

    def quoted_in(self, spec: TaskSpec) -> int | None:
        """The position of the first task whose question it holds."""
        for words, gold, _ in _steps(spec):
            for start in range(len(words) - _OPENING + 1):
                for length in sorted(self._lengths.get(hash(words[start : start + _OPENING]), ())):
                    for key in ((words[start : start + length], one) for one in (gold, None)):
                        if start + length <= len(words) and hash(key) in self._owners:
                            return self._owners[hash(key)]
        return None
