"""What grading says about one submission."""

from __future__ import annotations

from collections.abc import Mapping
from enum import Enum
from types import MappingProxyType
from typing import Any, NamedTuple


class Status(str, Enum):
    GRADED = "graded"
    """The verifier ran. Only this status has a reward."""
    EXTRACTION_ERROR = "extraction_error"
    """The model gave no answer in the encoding asked for."""
    INVALID_TASK = "invalid_task"
    """The spec is at fault."""
    INFRA_ERROR = "infra_error"
    """The endpoint, sandbox, judge or verifier failed."""

    def __str__(self) -> str:
        return self.value


class Verdict(NamedTuple):
    status: Status
    reward: float | None = None
    reason: str = ""
    """A short code, such as `mismatch` or `no_boxed_answer`."""
    answer: str | None = None
    """The answer as the verifier read it. Equal answers have equal text, so that they can be counted in a vote."""
    detail: str = ""
    metrics: Mapping[str, float] = MappingProxyType({})

    def to_json(self) -> dict[str, Any]:
        return self._asdict() | {"status": self.status.value, "metrics": dict(self.metrics)}


def judged(right: bool, answer: str | None = None, wrong: str = "mismatch", detail: str = "") -> Verdict:
    """An all-or-nothing verdict."""
    if right:
        return Verdict(Status.GRADED, 1.0, "correct", answer)
    return Verdict(Status.GRADED, 0.0, wrong, answer, detail)


def infra_error(reason: str, detail: str) -> Verdict:
    return Verdict(Status.INFRA_ERROR, reason=reason, detail=detail)


def invalid_task(reason: str, detail: str) -> Verdict:
    return Verdict(Status.INVALID_TASK, reason=reason, detail=detail)
