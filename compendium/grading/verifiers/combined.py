"""Several verifiers on one answer: gates that must pass, then a weighted mean. Each part's reward is a named metric."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

from compendium.grading.context import Context
from compendium.grading.verdict import Status, Verdict, checked
from compendium.grading.verifiers import Verifier, check, load_verifier


class _Part(NamedTuple):
    name: str
    verifier: Verifier
    weight: float
    gate: bool


def _part(
    name: str, kind: str, settings: Any, version: int = 1, weight: float | None = None, gate: bool = False
) -> _Part:
    weight = float(not gate) if weight is None else weight
    if not isinstance(name, str) or not isinstance(gate, bool) or not 0 <= weight < math.inf:
        raise ValueError("a part's name is text, its weight 0 or more, and gate true or false")
    return _Part(name, load_verifier(kind, version, settings), weight, gate)


@dataclass(frozen=True)
class Combined:
    parts: tuple[dict[str, Any], ...]
    """Each has `name`, `kind` and `settings`, and may have `weight` and `gate`.

    A gate must score 1, and has no weight unless given one. A part of weight 0 is only measured.
    """

    version: ClassVar[int] = 1

    def __post_init__(self) -> None:
        if len({part.name for part in self._parts}) != len(self._parts):
            raise ValueError("each part needs a name of its own")
        if not any(part.weight or part.gate for part in self._parts):
            raise ValueError("no part has a weight or is a gate")

    @cached_property
    def _parts(self) -> list[_Part]:
        """Gates first, so that a failed one spares the cost of the rest."""
        try:
            return sorted((_part(**part) for part in self.parts), key=lambda part: not part.gate)
        except TypeError as error:
            raise ValueError(f"a part has name, kind and settings, and may have weight and gate ({error})") from None

    def _gathered(self, name: str) -> tuple[str, ...]:
        return tuple(item for part in self._parts for item in getattr(part.verifier, name, ()))

    needs = property(lambda self: self._gathered("needs"))
    libraries = property(lambda self: self._gathered("libraries"))
    sandbox_packages = property(lambda self: self._gathered("sandbox_packages"))

    def check(self, context: Context) -> None:
        for part in self._parts:
            check(part.verifier, context)

    def verify(self, answer: str, context: Context) -> Verdict:
        metrics: dict[str, float] = {}
        calls: list[Any] = []
        missed: list[str] = []
        total, read = 0.0, None
        for name, verifier, weight, gate in self._parts:
            verdict = checked(verifier.verify(answer, context))
            if verdict.reward is None:  # A part that could not be graded leaves no score.
                return verdict
            metrics |= {name: verdict.reward} | {f"{name}.{key}": value for key, value in verdict.metrics.items()}
            calls += verdict.judge_calls
            if gate and verdict.reward < 1:
                return Verdict(
                    Status.GRADED, 0.0, "gate_failed", read, f"{name}: {verdict.reason}", metrics, tuple(calls)
                )
            total, read = total + weight * verdict.reward, read or verdict.answer
            missed += [f"{name}: {verdict.reason}"] if weight and verdict.reward < 1 else []
        reward = total / sum(part.weight for part in self._parts) if missed else 1.0
        return Verdict(
            Status.GRADED,
            reward,
            "parts_missed" if missed else "correct",
            read,
            ", ".join(missed),
            metrics,
            tuple(calls),
        )
