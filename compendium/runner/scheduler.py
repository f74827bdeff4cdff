"""Makes the attempts of a plan in this process, several at a time and within a budget."""

import asyncio
import math
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from compendium.environments.pool import SIMULATOR
from compendium.errors import CompendiumError
from compendium.grading.verdict import Verdict
from compendium.models.prices import Prices
from compendium.runner.engines import Engine
from compendium.runner.plan import Plan, Planned, Span
from compendium.runner.spending import Charge, charge_of
from compendium.spec.attempt import Attempt
from compendium.spec.lowering import BINDINGS, Lowering
from compendium.store.results import result_row
from compendium.workers.loop import in_parallel

CHARS_PER_TOKEN = 4
_ROUNDING = 1e-12
"""Money that is left only because sums of floats are inexact starts no attempt."""


class Ended(NamedTuple):
    row: bytes
    status: str
    reward: float | None
    stop_reason: str | None
    detail: str
    tokens: int
    position: int
    charge: Charge | None
    """None if the run has no prices."""


Take = Callable[[list[Ended]], None]


@dataclass
class Budget:
    """No attempt starts once the tokens or the money are spent. Those under way are finished."""

    tokens: float
    gap: float = 0
    """The least seconds between two requests to the model."""
    money: float = math.inf
    prices: Prices | None = None

    @property
    def is_left(self) -> bool:
        return self.tokens > 0 and self.money > _ROUNDING

    @property
    def is_limited(self) -> bool:
        return min(self.tokens, self.money) < math.inf

    def share(self, count: int) -> "Budget":
        """Return the budget of one of `count` workers. Rounding must not leave each with nothing while some is left."""
        return Budget(self.tokens / count, self.gap * count, max(self.money / count, 2 * _ROUNDING), self.prices)

    def spend(self, ended: Ended) -> None:
        self.tokens -= ended.tokens
        if ended.charge:
            self.money -= ended.charge.budgeted


def _tokens(attempt: Attempt) -> int:
    """Return the tokens that an attempt used. They are estimated if the server reports no usage."""
    told = (attempt.prompt_tokens or 0) + (attempt.completion_tokens or 0)
    return told if told or attempt.fault else len(str(attempt.messages)) // CHARS_PER_TOKEN


def check_places(used: Iterable[str], planned: Iterable[str]) -> None:
    """Refuse a change of sandbox. The simulator is a subset of a shell, so a run must not slip in or out of it."""
    now = sorted(used)
    before = sorted(planned)
    is_real = [bool(set(places) - set(BINDINGS)) for places in (now, before)]
    if (SIMULATOR in now and SIMULATOR not in before) or (SIMULATOR in before and is_real == [True, False]):
        raise CompendiumError(
            f"This run cannot be resumed or shared here: it ran in {', '.join(before)}, and would now run in "
            f"{', '.join(now)}. Restore the sandbox that it had, or give -o another folder."
        )


def checked(plan: Plan, engine: Engine, span: Span, places: list[str]) -> Span:
    """Return the span once its tasks are checked, as the sandboxes may differ from those of the run's survey."""
    if places:
        for spec in plan.specs_in(span):
            engine.check(spec)
    check_places(engine.used, places)
    return span


class Scheduler:
    """Makes attempts, and hands them to `take`. All workers draw from one plan, so a slow one holds up no other."""

    def __init__(self, engine: Engine, remaining: Iterator[Planned], most: int, budget: Budget, take: Take) -> None:
        self.most = most
        """How many attempts may be under way. If it is lowered, the spare workers end after their attempts."""
        self.running = 0
        self._engine = engine
        self._remaining = remaining
        self._budget = budget
        self._take = take
        self._ended: list[Ended] = []
        self._turn = asyncio.Lock()
        self._due = 0.0

    def _draw(self) -> Planned | None:
        if self.running > self.most or not self._budget.is_left or self._engine.runtime.refusal:
            return None
        return next(self._remaining, None)

    async def _draw_in_turn(self) -> Planned | None:
        """Wait before drawing, as an attempt that waited behind the limit per minute would overspend the budget."""
        async with self._turn:
            await asyncio.sleep(self._due - time.monotonic())
            if planned := self._draw():
                self._due = time.monotonic() + self._budget.gap
            return planned

    def _keep(self, planned: Planned, lowering: Lowering, attempt: Attempt, verdict: Verdict) -> None:
        position, spec, _, sample = planned
        budget = self._budget
        ended = Ended(
            result_row(position, lowering, spec.source, sample, attempt, verdict),
            verdict.status,
            verdict.reward,
            attempt.stop_reason,
            verdict.detail,
            _tokens(attempt),
            position,
            charge_of(budget.prices, attempt) if budget.prices else None,
        )
        budget.spend(ended)
        self._ended.append(ended)

    def _hand_over(self) -> None:
        if ended := self._ended:
            self._ended = []
            self._take(ended)

    async def _work(self) -> None:
        is_paced = self._budget.gap and self._budget.is_limited
        try:
            while planned := await self._draw_in_turn() if is_paced else self._draw():
                # No name holds the outcome, which may be large, while the next attempt waits for its reply.
                self._keep(planned, *await self._engine.attempt(planned))
                try:
                    await asyncio.sleep(0)  # Attempts that end together are written together.
                finally:
                    self._hand_over()
        finally:
            self.running -= 1

    async def work(self) -> None:
        """Start workers up to the limit, and wait until they find nothing more to draw."""
        count = self.most - self.running
        self.running = self.most
        await in_parallel(self._work, count)
        if refusal := self._engine.runtime.refusal:
            raise refusal

    def attempt_all(self) -> None:
        self._engine.runtime.loop.run(self.work())
