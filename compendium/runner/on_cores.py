"""Shares a run's requests among this machine's cores, once one core has shown itself too slow for them.

The command's own process goes on making attempts, and it alone writes results. Each worker takes over a share of the
concurrency and is given more of the plan before it runs out, so no request waits for the end of a batch.
"""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, groupby
from typing import NamedTuple

from compendium.errors import CompendiumError
from compendium.models.model import Learnt
from compendium.runner.engines import Engine
from compendium.runner.plan import Plan, Planned, Span
from compendium.runner.scheduler import Budget, Ended, Scheduler, Take
from compendium.runner.shared import SharedRun
from compendium.runtime.launch import Launch
from compendium.runtime.needs import Needs
from compendium.runtime.runtime import Runtime
from compendium.workers import Workers
from compendium.workers.loop import task_group
from compendium.workers.processes import WorkerPool

_WATCH_SECONDS = 2.0
_BUSY = 0.8
"""The share of a core above which the event loop is what limits the run."""
_WORTH_SECONDS = 30.0
"""A run with less left is over before workers have paid for their start."""
_MOST_PROCESSES = 8
"""The one process that writes results cannot keep up with many more."""
_LEAST_SHARE = 8
_SLICE = 2048
_POLL_SECONDS = 0.05


def process_count(runtime: Runtime, launch: Launch, plan: Plan, needs: Needs, places: list[str], budget: Budget) -> int:
    """Return how many processes may make the run's attempts. Budgets, pacing and sandboxes are kept by one process."""
    is_requests_only = launch.engine == "local" and launch.agent == "chat" and not places
    if not is_requests_only or "sandbox" in needs.services or budget.is_limited or budget.gap:
        return 1
    most = max(1, min(_MOST_PROCESSES, runtime.concurrency // _LEAST_SHARE))
    return Workers.of("local", None, plan.dataset.folder, most=most).count


class _Report(NamedTuple):
    ended: list[Ended]
    waiting: int
    """How many of the attempts that the worker was given have not started."""
    is_idle: bool
    refusal: CompendiumError | None


@dataclass
class _Job(SharedRun):
    """A worker's side. Each call may bring more attempts, and returns those that have ended since the last."""

    budget: Budget
    share: int
    learnt: Learnt
    _scheduler: Scheduler | None = None
    _given: deque[Iterator[Planned]] = field(default_factory=deque)
    _waiting: int = 0
    _ended: list[Ended] = field(default_factory=list)
    _working: list[Future[None]] = field(default_factory=list)

    def __iter__(self) -> Iterator[Planned]:
        return self

    def __next__(self) -> Planned:
        """Return the next attempt. Unlike a generator, this goes on after it has run out."""
        while self._given:
            if planned := next(self._given[0], None):
                self._waiting -= 1
                return planned
            self._given.popleft()
        raise StopIteration

    def _start(self) -> Scheduler:
        model = self.runtime.models.policy(self.launch)
        assert model
        model.learn(self.learnt)
        self.runtime.require(self.needs)
        return Scheduler(self.engine, self, self.share, self.budget, self._ended.extend)

    async def _poll(self, scheduler: Scheduler, span: Span | None) -> _Report:
        if span:
            self._given.append(self.plan.attempts_in(span))
            self._waiting += span.done.count(0)
            self._working.append(self.runtime.loop.submit(scheduler.work()))
        await asyncio.sleep(_POLL_SECONDS)
        refusal = None
        for work in [work for work in self._working if work.done()]:
            self._working.remove(work)
            try:
                work.result()
            except CompendiumError as error:
                refusal = error
        ended = self._ended.copy()
        self._ended.clear()
        return _Report(ended, self._waiting, not self._working, refusal)

    def __call__(self, span: Span | None) -> _Report:
        self._scheduler = self._scheduler or self._start()
        return self.runtime.loop.run(self._poll(self._scheduler, span))

    def close(self) -> None:
        self.runtime.close()


async def _call(pool: WorkerPool, thread: ThreadPoolExecutor, span: Span | None) -> _Report:
    report: _Report = await asyncio.get_running_loop().run_in_executor(thread, pool.call, span)
    return report


class CoreScheduler:
    """Makes a run's attempts in this process, and in `count` processes in all if this one cannot keep up."""

    def __init__(self, engine: Engine, launch: Launch, plan: Plan, needs: Needs, budget: Budget, count: int) -> None:
        self._engine = engine
        self._launch = launch
        self._plan = plan
        self._needs = needs
        self._budget = budget
        self._count = count
        self._share = engine.runtime.concurrency // count
        self._left = 0
        self._lent: dict[int, Span] = {}
        """The attempts that workers have, by their positions."""

    def attempt_all(self, spans: Iterator[Span], left: int, take: Take) -> None:
        """Make the attempts of `spans`, of which there are `left`."""
        runtime = self._engine.runtime
        slices = (piece for span in spans for piece in span.slices(self._slice_size))
        self._left = left

        def counted(ended: list[Ended]) -> None:
            self._left -= len(ended)
            take(ended)

        own = self._scheduler(slices, min(runtime.concurrency, left), counted)
        with ExitStack() as stack:
            runtime.loop.run(self._with_workers(own, slices, counted, stack))
        if self._lent:
            self._scheduler(self._lost(), runtime.concurrency, take).attempt_all()

    def _slice_size(self) -> int:
        """Return less toward the end, so that no process is left to finish a long slice with only its own share."""
        return max(self._share, min(_SLICE, self._left // (2 * self._count)))

    def _scheduler(self, spans: Iterator[Span], most: int, take: Take) -> Scheduler:
        remaining = chain.from_iterable(map(self._plan.attempts_in, spans))
        return Scheduler(self._engine, remaining, most, self._budget, take)

    def _lost(self) -> Iterator[Span]:
        """Yield the attempts that workers had when they died."""
        for span, positions in groupby(sorted(self._lent), self._lent.__getitem__):
            done = bytearray(b"\1" * len(span.done))
            for position in positions:
                done[position - span.start] = 0
            yield span._replace(done=bytes(done))

    async def _needs_workers(self, working: asyncio.Task[None]) -> bool:
        """Watch until this loop is too busy for the attempts that are left, or until they are over."""
        while True:
            start, cpu, left = time.monotonic(), time.thread_time(), self._left
            await asyncio.wait([working], timeout=_WATCH_SECONDS)
            if working.done():
                return False
            seconds = time.monotonic() - start
            rate = (left - self._left) / seconds
            is_busy = time.thread_time() - cpu >= _BUSY * seconds
            has_unstarted = self._left > self._engine.runtime.concurrency
            if is_busy and has_unstarted and 0 < rate * _WORTH_SECONDS < self._left:
                return True

    async def _with_workers(self, own: Scheduler, slices: Iterator[Span], take: Take, stack: ExitStack) -> None:
        runtime = self._engine.runtime
        model = runtime.models.policy(self._launch)
        assert model
        async with task_group() as group:
            if await self._needs_workers(group.create_task(own.work())):
                plan = self._plan.portable()
                job = _Job(runtime, self._launch, plan, self._needs, self._budget, self._share, model.learnt())
                threads = [stack.enter_context(ThreadPoolExecutor(1)) for _ in range(self._count - 1)]
                pool = stack.enter_context(closing(WorkerPool(job)))  # It is closed first, which frees the threads.
                for thread in threads:
                    group.create_task(self._feed(partial(_call, pool, thread), own, slices, take))

    async def _feed(
        self, call: Callable[[Span | None], Awaitable[_Report]], own: Scheduler, slices: Iterator[Span], take: Take
    ) -> None:
        """Start one worker, and keep it supplied until the plan is over."""
        report = await call(None)
        own.most -= self._share
        while own.running > own.most:  # The server must never get more than the run's concurrency.
            await asyncio.sleep(_POLL_SECONDS)
        while True:
            span = next(slices, None) if report.waiting < self._slice_size() // 4 + self._share else None
            if span:
                self._lent |= dict.fromkeys(span.positions(), span)
            elif report.is_idle:
                return
            report = await call(span)
            for ended in report.ended:
                del self._lent[ended.position]
            take(report.ended)
            if report.refusal:
                raise report.refusal
