"""What a trainer's reward adds to a verdict. The verdict itself never changes."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from pkgutil import resolve_name
from statistics import fmean
from typing import Any, NamedTuple

from compendium.errors import CompendiumError, clip
from compendium.grading.verdict import Status, Verdict
from compendium.models.messages import last_reply
from compendium.options import option
from compendium.spec.attempt import Attempt
from compendium.spec.task import TaskSpec

_CUT_OFF = ("length", "context_length")


class Sample(NamedTuple):
    """What a shaping function is given."""

    reward: float
    """The verdict's, with the other shaping added."""
    verdict: Verdict
    reply: str
    messages: list[dict[str, Any]]
    tokens: int | None
    """The model's own, where the trainer says."""
    is_truncated: bool
    spec: TaskSpec


class Shaped(NamedTuple):
    reward: float | None
    """None for a sample to mask."""
    verdict: Verdict
    parts: Mapping[str, float]
    """They add up to the reward. Every sample has the same names."""


@dataclass(frozen=True, kw_only=True)
class Shaping:
    length_penalty: float = option(0, "taken off for each 1,000 tokens past `free_tokens`")
    free_tokens: int = option(0, "the tokens of a reply that cost nothing")
    truncation_penalty: float = option(0, "taken off a reply that was cut at its limit")
    no_answer_penalty: float = option(0, "taken off a reply with no answer")
    metric_weights: Mapping[str, float] | None = option(None, "each metric times its weight is added")
    shape: Callable[[Sample], float] | str | None = option(None, "gives the final reward, or names what does")
    _function: Any = field(default=None, init=False, compare=False)

    def __post_init__(self) -> None:
        for one in fields(self)[:4]:
            value = getattr(self, one.name)
            if not isinstance(value, int | float) or not 0 <= value < math.inf:
                raise CompendiumError(f"{one.name} is a number of 0 or more. A penalty is taken off the reward.")
        weights = self.metric_weights or {}
        numbers = weights.values() if hasattr(weights, "values") else [None]
        are_numbers = all(isinstance(one, int | float) and math.isfinite(one) for one in numbers)
        if not are_numbers or not all(isinstance(name, str) for name in weights):
            raise CompendiumError("metric_weights is a dict of each metric's name and a number.")
        try:
            function = resolve_name(self.shape) if isinstance(self.shape, str) else self.shape
        except (ImportError, AttributeError, ValueError) as error:
            raise CompendiumError(f"shape: {error}. Give a function, or module:function.") from None
        if function is not None and not callable(function):
            raise CompendiumError(f"shape is {clip(repr(function))}. Give a function, or module:function.")
        object.__setattr__(self, "_function", function)

    @property
    def names(self) -> list[str]:
        """The parts that it adds."""
        penalties = ("length_penalty", "truncation_penalty", "no_answer_penalty")
        weighted = (f"weighted_{name}" for name in self.metric_weights or ())
        return [*(name for name in penalties if getattr(self, name)), *weighted, *(["shape"] if self.shape else [])]

    def require(self, has_lengths: bool, has_stops: bool) -> None:
        """Refuse a penalty that could only be guessed."""
        if self.length_penalty and not has_lengths:
            raise CompendiumError("length_penalty needs each reply's count of tokens. Give `lengths`.")
        if self.truncation_penalty and not has_stops:
            raise CompendiumError("truncation_penalty needs each reply's finish reason. Give `finish_reasons`.")

    def parts(self, spec: TaskSpec, attempt: Attempt, verdict: Verdict) -> dict[str, float]:
        """Return the parts of a scored sample's reward."""
        is_truncated = attempt.stop_reason in _CUT_OFF
        costs = {
            "length_penalty": max(0, (attempt.completion_tokens or 0) - self.free_tokens) / 1000,
            "truncation_penalty": is_truncated,
            "no_answer_penalty": verdict.status is Status.EXTRACTION_ERROR,
        }
        parts = {"verdict": verdict.reward or 0.0}
        parts |= {name: 0.0 - getattr(self, name) * cost for name, cost in costs.items() if getattr(self, name)}
        for name, weight in (self.metric_weights or {}).items():
            parts[f"weighted_{name}"] = float(weight * verdict.metrics.get(name, 0))
        if self._function:
            so_far = sum(parts.values())
            reply = last_reply(attempt.messages, attempt.completion_tokens, attempt.stop_reason)
            given = Sample(so_far, verdict, reply, attempt.messages, attempt.completion_tokens, is_truncated, spec)
            final = self._function(given)
            if not hasattr(final, "__float__") or not math.isfinite(final):
                raise CompendiumError(f"`shape` returned {clip(repr(final))} for {spec.id}. Return a finite number.")
            parts["shape"] = float(final) - so_far
        return parts

    def no_parts(self) -> dict[str, float]:
        return dict.fromkeys(["verdict", *self.names], 0.0)


def share_without_signal(groups: Iterable[Hashable], rewards: Iterable[float | None]) -> float:
    """Return the share of groups whose samples all have one reward, and so no advantage."""
    seen: dict[Hashable, set[float | None]] = defaultdict(set)
    for group, reward in zip(groups, rewards, strict=True):
        seen[group].add(reward)
    return fmean(len(different - {None}) < 2 for different in seen.values()) if seen else 0.0


def batch_metrics(
    groups: Iterable[Hashable], rewards: Iterable[float | None], parts: Sequence[Mapping[str, float]]
) -> dict[str, float]:
    """Return what a trainer logs of a batch: the mean of each part, and the share of groups with no signal."""
    means = {name: fmean(one[name] for one in parts) for name in parts[0]} if parts else {}
    return means | {"no_signal": share_without_signal(groups, rewards)}
