"""Grades an audit's made-up answers on the runner, and tells a fault from a verdict."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import Any

from compendium.agents.ledger import Limits
from compendium.agents.loop import ToolLoop
from compendium.agents.scripted import Script
from compendium.curation.audit.findings import ERROR, WARNING, Finding, found
from compendium.grading.grader import Grader
from compendium.grading.reply import Reply
from compendium.grading.verdict import Status, Verdict
from compendium.grading.verifiers import VERIFIERS
from compendium.models.messages import Message
from compendium.runner.attempts import Attempts
from compendium.spec.attempt import Attempt
from compendium.spec.lowering import Lowering
from compendium.spec.private import Check
from compendium.spec.task import TaskSpec

_TRIES, _FEWEST_REPEATS, _MOST_REPEATS, _REPEAT_SECONDS = 3, 2, 12, 10
_LASTING = ("no_judge", "no_sandbox", "library_missing")


class CouldNotRun(Exception):
    """Nothing is known of the task from this check."""


def said(verdict: Verdict) -> str:
    outcome = verdict.status.value if verdict.reward is None else f"{verdict.reward:g}"
    return f"{outcome} ({' '.join(filter(None, (verdict.reason, verdict.detail[:200])))})"


class Prober:
    def __init__(self, attempts: Attempts, repeats: int | None) -> None:
        self.attempts, self._repeats = attempts, repeats

    async def settled(self, attempt: Callable[[], Awaitable[Verdict]]) -> Verdict:
        """An infrastructure fault is tried again. Raises `CouldNotRun` if it lasts."""
        for _ in range(_TRIES):
            if (verdict := await attempt()).status is not Status.INFRA_ERROR:
                return verdict
            if verdict.reason in _LASTING:
                break
        raise CouldNotRun(f"{verdict.reason}: {verdict.detail}")

    async def grade(self, grader: Grader, reply: Reply) -> Verdict:
        graders = self.attempts.graders
        if (verdict := graders.at_once(grader, reply)) and verdict.status is not Status.INFRA_ERROR:
            if verdict.reason == "not_installed":
                raise CouldNotRun(verdict.detail)
            return verdict

        async def slowly() -> Verdict:
            started = graders.start(grader, reply)
            return started if isinstance(started, Verdict) else await asyncio.wrap_future(started)

        return await self.settled(slowly)

    async def play(self, spec: TaskSpec, lowering: Lowering, messages: list[Message]) -> Attempt:
        """A fault in it is the task's."""
        for _ in range(_TRIES):
            made = await self.attempts.make(
                ToolLoop(Script(messages)), spec, lowering, Limits(10**9, max_command_seconds=1800)
            )
            if not made.fault or made.fault.status is not Status.INFRA_ERROR:
                return made
        raise CouldNotRun(f"{made.fault.reason}: {made.fault.detail}" if made.fault else "")

    async def flakiness(
        self, check: Check, grader: Grader, reply: Reply, first: Verdict, **evidence: Any
    ) -> Finding | None:
        """Only a verifier that runs something can change its mind. A judge's reply to one answer is kept."""
        kind = check.verifier.kind
        if kind in VERIFIERS.bundled and {"sandbox", "machine"}.isdisjoint(check.verifier.requirements()[0]):
            return None
        deadline = time.monotonic() + _REPEAT_SECONDS
        for repeat in range(self._repeats or _MOST_REPEATS):
            if not self._repeats and repeat >= _FEWEST_REPEATS and time.monotonic() > deadline:
                break
            if ((again := await self.grade(grader, reply)).reward or 0) != (first.reward or 0):
                why = f"one solution got {said(first)}, and in repeat {repeat + 1} {said(again)}"
                return found("flaky_verifier", ERROR, why, **evidence)
        return None


def survivors(passed: list[tuple[str, bool, dict[str, Any]]], unsure: int) -> list[Finding]:
    """`passed` has each near miss that passed: its change, whether it is surely wrong, and its evidence.

    Of those that may be right, one that passes is a warning. It is an error if there are several, and all do.
    """
    if not passed:
        return []
    change, is_wrong, evidence = max(passed, key=lambda one: one[1])
    are_all = sum(not one[1] for one in passed) == unsure > 1
    why = f"the solution with {change} passes" + (f", as do {len(passed) - 1} other changes" if passed[1:] else "")
    return [found("near_miss_passes", ERROR if is_wrong or are_all else WARNING, why, **evidence)]
