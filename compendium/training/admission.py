"""The one rule for what a verdict is worth in training."""

import warnings
from collections.abc import Sequence
from typing import Literal

from compendium.errors import CompendiumError, clip
from compendium.grading.verdict import Status, Verdict

OnFault = Literal["refuse", "mask"]


class BatchRefused(CompendiumError):
    """A batch holds an attempt that could not be scored. A trainer must not take it."""


def is_fault(verdict: Verdict) -> bool:
    return verdict.status in (Status.INFRA_ERROR, Status.INVALID_TASK)


def training_reward(verdict: Verdict) -> float | None:
    """A missing answer is the model's failure. A fault has no reward."""
    return None if is_fault(verdict) else verdict.reward or 0.0


def admit(keys: Sequence[str], verdicts: Sequence[Verdict], on_fault: OnFault) -> list[float | None]:
    """None stands for a sample to mask."""
    faults = [(key, verdict) for key, verdict in zip(keys, verdicts, strict=True) if is_fault(verdict)]
    for key, first in faults[:1]:
        if on_fault == "mask":
            warnings.warn(f"Samples are masked: {first.reason} ({clip(first.detail, 200)})", RuntimeWarning, 2)
            break
        raise BatchRefused(
            f"The batch is refused: {len(faults):,} of its {len(keys):,} attempts could not be scored. The first is "
            f"{key}: {first.status}, {first.reason} ({clip(first.detail, 400).rstrip('.')}). "
            'Mend that, or leave such samples out with on_fault="mask" where the trainer can.'
        )
    return list(map(training_reward, verdicts))


def require_refusal(on_fault: object, who: str, instead: str = "") -> None:
    if on_fault == "mask":
        raise CompendiumError(
            f"{who} cannot leave a sample out, so a masked one would train as a 0. Leave on_fault out{instead}."
        )
