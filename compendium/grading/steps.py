"""One verdict from those of a task's steps."""

from __future__ import annotations

from collections.abc import Sequence

from compendium.grading.verdict import Status, Verdict, judged

NEVER_RAN = judged(False, wrong="step_never_ran")


def combine(verdicts: Sequence[Verdict], steps: int, success: str) -> Verdict:
    """`verdicts` are those of the steps that ran. One that did not, or that has no answer, counts as 0."""
    every = [*verdicts, *[NEVER_RAN] * (steps - len(verdicts))]
    if steps == 1:
        return every[0]
    counted = list(enumerate(every, 1))[-1 if success == "final" else 0 :]
    for number, verdict in counted:
        if verdict.status in (Status.INVALID_TASK, Status.INFRA_ERROR):
            return verdict._replace(detail=f"step {number}: {verdict.detail}")
    metrics: dict[str, float] = {}
    for number, verdict in enumerate(every, 1):
        if verdict.status in (Status.GRADED, Status.EXTRACTION_ERROR):
            metrics[f"step_{number}"] = verdict.reward or 0.0
            metrics |= {f"step_{number}.{name}": value for name, value in verdict.metrics.items()}
    calls = tuple(call for verdict in every for call in verdict.judge_calls)
    if success == "final":
        return every[-1]._replace(metrics=metrics, judge_calls=calls)
    missed = ", ".join(f"step {number}: {verdict.reason}" for number, verdict in counted if verdict.reward != 1)
    if verdicts and all(verdict.status is Status.EXTRACTION_ERROR for verdict in verdicts):
        return Verdict(Status.EXTRACTION_ERROR, None, verdicts[0].reason, None, missed, metrics)
    reward = float(not missed) if success == "all" else sum(verdict.reward or 0 for verdict in every) / steps
    return Verdict(Status.GRADED, reward, "steps_missed" if missed else "correct", None, missed, metrics, calls)
