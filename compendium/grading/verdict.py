"""What grading says about one submission."""

from __future__ import annotations

from collections.abc import Mapping
from enum import Enum
from typing import Any, NamedTuple

from compendium.grading.faults import Fault, InvalidTask

CANNOT_TELL = "cannot_tell"
"""The reason for a 0 where the rules could prove an answer neither right nor wrong. A judge may be asked."""
GATE_MISSED = "gate_missed"
"""The metric of a step after which its verifier allows no other."""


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
    metrics: Mapping[str, float] = {}  # Never changed, and unlike a read-only view it can be pickled.
    judge_calls: tuple[Mapping[str, Any], ...] = ()
    """The `model`, `messages` and `reply` of each call to a judge."""

    @property
    def is_fault(self) -> bool:
        """Whether the task or the infrastructure is at fault, so that the attempt has no score."""
        return self.status is Status.INFRA_ERROR or self.status is Status.INVALID_TASK

    def __repr__(self) -> str:
        shown: dict[str, object] = {"reward": self.reward, "reason": self.reason}
        shown |= {name: value for name in ("answer", "detail", "metrics") if (value := getattr(self, name))}
        return f"Verdict({self.status}, {', '.join(f'{name}={value!r}' for name, value in shown.items())})"

    def to_json(self) -> dict[str, Any]:
        return self._asdict() | {"status": self.status.value, "metrics": dict(self.metrics)}


def judged(right: bool, answer: str | None = None, wrong: str = "mismatch", detail: str = "") -> Verdict:
    """Return an all-or-nothing verdict."""
    if right:
        return Verdict(Status.GRADED, 1.0, "correct", answer)
    return Verdict(Status.GRADED, 0.0, wrong, answer, detail)


def checked(verdict: Verdict) -> Verdict:
    """Return a verdict once its shape is checked.

    A plug-in's mistake must not become a score, or a row that cannot be stored.
    """
    status = verdict.status if type(verdict.status) is Status else Status(verdict.status)
    reward = verdict.reward
    if (reward is None or not 0 <= reward <= 1) if status is Status.GRADED else reward is not None:
        raise ValueError(f"a verdict with status {status} cannot have the reward {reward}")
    if not (
        isinstance(verdict.reason, str) and isinstance(verdict.detail, str) and isinstance(verdict.answer or "", str)
    ):
        raise ValueError("a verdict's reason, answer and detail are text")
    if verdict.metrics or status is not verdict.status or type(reward) is not float:
        metrics = {str(name): float(value) for name, value in verdict.metrics.items()}
        return verdict._replace(status=status, reward=None if reward is None else float(reward), metrics=metrics)
    return verdict


def infra_error(reason: str, detail: str) -> Verdict:
    return Verdict(Status.INFRA_ERROR, reason=reason, detail=detail)


def invalid_task(reason: str, detail: str) -> Verdict:
    return Verdict(Status.INVALID_TASK, reason=reason, detail=detail)


def fault_of(error: BaseException, otherwise: str) -> Verdict:
    """Return the verdict for an exception. `otherwise` is the reason for an error that gives none."""
    if isinstance(error, (Fault, InvalidTask)):
        return (infra_error if isinstance(error, Fault) else invalid_task)(*error.args)
    return infra_error(otherwise, repr(error)[:500])
