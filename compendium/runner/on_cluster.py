"""Makes a run's attempts on the nodes of a cluster, which are each given a few seconds of work at a time."""

import math
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from typing import NamedTuple

from compendium.errors import CompendiumError
from compendium.runner.plan import Plan, Span
from compendium.runner.scheduler import Budget, Ended, Scheduler, Take, checked
from compendium.runner.shared import SharedRun
from compendium.runtime.launch import Launch
from compendium.runtime.needs import Needs
from compendium.runtime.runtime import Runtime
from compendium.workers import Workers

_BATCH_SECONDS, _MOST_IN_A_BATCH = 10, 8192
"""A batch grows until it takes about this long. A longer one would lose more when its node dies."""


class _Batch(NamedTuple):
    span: Span
    budget: Budget
    delay: float
    """Batches start in turn, so that their first requests are spaced too."""
    has_worked: bool
    """Whether an earlier batch got a reply, so that a server that cannot be reached now is having an outage."""


class _Outcome(NamedTuple):
    ended: list[Ended]
    left: Span
    """The attempts that its share of the budget did not reach."""
    seconds: float
    refusal: CompendiumError | None


@dataclass
class _Job(SharedRun):
    """A worker unpickles this once, and is then given one batch after another."""

    places: list[str]
    concurrency: int

    def __call__(self, batch: _Batch) -> _Outcome:
        start = time.monotonic()
        ended: list[Ended] = []
        refusal = None
        model = self.runtime.models.policy(self.launch)
        if model and batch.has_worked:
            model.endpoint.reached = True
            model.endpoint.health.worked = True
        try:
            remaining = self.plan.attempts_in(checked(self.plan, self.engine, batch.span, self.places))
            with self.engine.started(self.plan.compiler, self.needs):
                time.sleep(batch.delay)
                Scheduler(self.engine, remaining, self.concurrency, batch.budget, ended.extend).attempt_all()
        except CompendiumError as error:
            refusal = error
        done = bytearray(batch.span.done)
        for attempt in ended:
            done[attempt.position - batch.span.start] = 1
        return _Outcome(ended, batch.span._replace(done=bytes(done)), time.monotonic() - start, refusal)


class ClusterScheduler:
    """It divides the run's concurrency, budget and requests per minute evenly among the cluster's CPUs."""

    def __init__(
        self, runtime: Runtime, launch: Launch, plan: Plan, needs: Needs, places: list[str], budget: Budget
    ) -> None:
        self._workers = Workers.of("ray", None, most=runtime.concurrency)
        self._budget = budget
        self._concurrency = runtime.concurrency // self._workers.count
        if launch.requests_per_minute:
            launch = replace(launch, requests_per_minute=launch.requests_per_minute / self._workers.count)
        self._job = _Job(runtime, launch, plan.portable(), needs, places, self._concurrency)
        self._size = 4 * self._concurrency
        self._has_worked = False
        self._refusal: CompendiumError | None = None

    def _batches(self, spans: list[Span]) -> Iterator[_Batch]:
        budget, count = self._budget, self._workers.count
        due = 0.0
        for span in spans:
            for piece in span.slices(lambda: self._size):
                if self._refusal or not budget.is_left:
                    return
                now = time.monotonic()
                due = max(due + budget.gap, now)
                yield _Batch(piece, budget.share(count), due - now, self._has_worked)

    def _record(self, outcome: _Outcome, take: Take) -> None:
        for attempt in outcome.ended:
            self._budget.spend(attempt)
            self._has_worked = self._has_worked or attempt.tokens > 0
        take(outcome.ended)
        self._refusal = self._refusal or outcome.refusal
        if outcome.seconds < _BATCH_SECONDS / 2 and len(outcome.ended) >= self._size:
            self._size = min(2 * self._size, max(_MOST_IN_A_BATCH, 4 * self._concurrency))

    def attempt_all(self, spans: list[Span], take: Take) -> None:
        left = sum(span.done.count(0) for span in spans)
        self._size = min(self._size, math.ceil(left / self._workers.count))
        while spans:
            unfinished = []
            with closing(self._workers.map(self._job, self._batches(spans), in_order=False)) as outcomes:
                for outcome in outcomes:
                    self._record(outcome, take)
                    if outcome.ended and 0 in outcome.left.done:
                        unfinished.append(outcome.left)
            spans = unfinished
        if self._refusal:
            raise self._refusal
