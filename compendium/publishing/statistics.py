"""The estimators behind a report."""

from collections.abc import Sequence
from math import comb, sqrt

_Z = 1.959964


def clustered_interval(totals: Sequence[float], counts: Sequence[int]) -> tuple[float, float]:
    """A 95% interval for the mean reward, from each task's total reward and number of attempts.

    Attempts at one task are not independent, so the variance is taken between tasks. The interval is Wilson's at the
    sample size which that variance implies, so it stays inside [0, 1] and does not vanish at a score of 0 or 1.
    """
    tasks, attempts = len(counts), sum(counts)
    mean = sum(totals) / attempts
    spread = sum((total - mean * count) ** 2 for total, count in zip(totals, counts, strict=True))
    variance = spread / attempts**2 * tasks / (tasks - 1) if tasks > 1 else 0.0
    size = min(mean * (1 - mean) / variance, attempts) if variance > 1e-18 else tasks
    centre = mean + _Z**2 / (2 * size)
    half = _Z * sqrt(mean * (1 - mean) / size + _Z**2 / (4 * size**2))
    scale = 1 + _Z**2 / size
    return max(0.0, min(mean, (centre - half) / scale)), min(1.0, max(mean, (centre + half) / scale))


def pass_at(k: int, samples: int, passed: int) -> float:
    """The chance that at least one of `k` samples, drawn without replacement, passes."""
    return 1 - comb(samples - passed, k) / comb(samples, k)
