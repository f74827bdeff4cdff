"""What one process of a trainer keeps open between batches: sandboxes, a judge, and a loop for episodes.

Each is opened when a task first needs it. One that cannot be opened is that attempt's fault, and is tried again.
"""

import asyncio
import threading
import time
from collections.abc import Awaitable, Callable, Coroutine, Hashable, Mapping
from concurrent.futures import Future
from contextlib import AbstractAsyncContextManager, AsyncExitStack, ExitStack
from typing import Any, TypeVar

from compendium.agents.episode import Agent
from compendium.agents.ledger import Limits
from compendium.environments.threads import Threads
from compendium.environments.world import Worlds
from compendium.errors import CompendiumError
from compendium.grading.context import Fault
from compendium.runner.attempts import Attempts
from compendium.runner.binding import Binder
from compendium.runner.grading import Grading, GradingOptions, Needs, grading
from compendium.runner.loop import allow_open_files, new_loop
from compendium.training.archive import Scored
from compendium.training.tasks import Task

T = TypeVar("T")
_FAILURE_SECONDS = 0.2
"""How long a failure to open is believed, so that a batch does not try once for each of its samples."""


class Warm:
    def __init__(
        self, options: GradingOptions, servers: Mapping[str, tuple[str, str | None]], concurrency: int
    ) -> None:
        self.options, self.servers, self.concurrency = options, servers, concurrency
        allow_open_files(8 * concurrency + 256)
        self.stack, self._on_loop, self._lock = ExitStack(), AsyncExitStack(), threading.Lock()
        self.threads = self.stack.enter_context(Threads(8 * concurrency + 8))
        self.callers = self.stack.enter_context(Threads(2 * concurrency))
        """These wait for whole batches, so they must not take the threads that a batch needs."""
        self.stack.callback(options.hosts.close)
        self.slots = asyncio.Semaphore(concurrency)
        self._opened: dict[Hashable, Any] = {}
        self._failed: dict[Hashable, tuple[float, str]] = {}
        self._entered: dict[Hashable, asyncio.Future[Any]] = {}
        self._loop = new_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()

    def submit(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        return asyncio.run_coroutine_threadsafe(work, self._loop)

    async def opened(self, key: Hashable, opener: Callable[[], T]) -> T:
        """What `opener` gave the first time that it worked. It runs on a thread. Raises `Fault`."""

        def once() -> Any:
            with self._lock:
                when, problem = self._failed.get(key, (-_FAILURE_SECONDS, ""))
                if key not in self._opened and time.monotonic() - when > _FAILURE_SECONDS:
                    try:
                        self._opened[key] = opener()
                    except CompendiumError as error:
                        self._failed[key] = time.monotonic(), (problem := str(error))
                if key not in self._opened:
                    raise Fault("not_available", problem)
                return self._opened[key]

        found: T = self._opened[key] if key in self._opened else await self.threads.call(once)
        return found

    def entered(self, key: Hashable, manager: Callable[[], AbstractAsyncContextManager[T]]) -> Awaitable[T]:
        """Is entered once, on the loop, and left at the end."""
        if key not in self._entered or (self._entered[key].done() and self._entered[key].exception()):
            self._entered[key] = asyncio.ensure_future(self._on_loop.enter_async_context(manager()))
        return asyncio.shield(self._entered[key])

    async def _services(self, task: Task) -> tuple[Worlds, Grading]:
        (needs := Needs()).add(task.spec, task.lowering.encoding)
        needs.add_tools(task.spec)

        def opener() -> tuple[Worlds, Grading]:
            graders = self.stack.enter_context(grading(self.options, needs, self.concurrency))
            worlds = Worlds(self.options.hosts, self.threads, self.servers, graders.sandbox)
            self._on_loop.push_async_callback(worlds.browser.close)
            return worlds, graders

        return await self.opened(tuple(map(frozenset, (needs.services, needs.libraries, needs.packages))), opener)

    async def attempts(self, task: Task, binder: Binder | None = None) -> Attempts:
        """Raises `Fault`."""
        worlds, graders = await self._services(task)
        controls: dict[str, Any] = self._opened.setdefault("controls", {})
        return Attempts(worlds, binder or Binder(worlds.hosts, None, self.servers, "replay"), graders, controls)

    async def episode(self, task: Task, agent: Agent, limits: Limits, who: str, has_user_model: bool = False) -> Scored:
        """Raises `Fault`."""
        _, spec, lowering, grader = task
        asked = None if lowering.binding in ("none", "sandbox") else lowering.binding
        binder = Binder(self.options.hosts, asked, self.servers, who, has_user_model)
        if grader is None:
            try:
                await self.threads.call(binder.check, spec)
            except CompendiumError as error:
                raise Fault("not_available", str(error)) from None
            if lowering.binding == "sandbox":
                lowering = lowering._replace(binding=binder.place(spec))
        maker = await self.attempts(task, binder)
        attempt = await maker.make(agent, spec, lowering, limits)
        return Scored(
            spec, lowering, attempt, await maker.controlled(spec, lowering, await maker.grade(spec, lowering, attempt))
        )

    async def _end(self) -> None:
        others = asyncio.all_tasks() - {asyncio.current_task()}
        for task in others:
            task.cancel()
        await asyncio.gather(*others, return_exceptions=True)
        await self._on_loop.aclose()

    def close(self) -> None:
        self.submit(self._end()).result()
        self.stack.close()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
