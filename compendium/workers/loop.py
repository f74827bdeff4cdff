"""An event loop for ordinary code to hand work to, and ways to run many coroutines on it."""

import asyncio
import inspect
import sys
import threading
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterator
from concurrent.futures import Future
from contextlib import asynccontextmanager, suppress
from typing import Any, TypeVar

T = TypeVar("T")
Work = Coroutine[Any, Any, None]


def _new_loop() -> asyncio.AbstractEventLoop:
    if sys.platform == "win32":
        return asyncio.new_event_loop()
    import uvloop

    return uvloop.new_event_loop()


async def _cancel(which: Callable[[], set[asyncio.Task[Any]]]) -> None:
    tasks = which()
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


class EventLoop:
    """A loop on a thread of its own, so that it outlasts each call and a notebook's loop is not in its way.

    Given a `running` loop, it uses that one and starts no thread.
    """

    def __init__(self, running: asyncio.AbstractEventLoop | None = None) -> None:
        self._loop = running or _new_loop()
        self._thread = threading.Thread(target=self._run_until_stopped, daemon=True)
        self._submitted: set[asyncio.Task[Any]] = set()
        if running is None:
            self._thread.start()

    def _run_until_stopped(self) -> None:
        while True:
            # asyncio lets these two out of the loop. Their task holds them too, for whoever waits for it.
            with suppress(KeyboardInterrupt, SystemExit):
                self._loop.run_forever()
                return

    def submit(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        async def tracked() -> T:
            task = asyncio.current_task()
            assert task
            self._submitted.add(task)
            task.add_done_callback(self._submitted.discard)
            return await work

        return asyncio.run_coroutine_threadsafe(tracked(), self._loop)

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        """Wait for `work` from another thread. Ctrl-C cancels it, and lets it clean up first."""
        ended = threading.Event()
        started: list[asyncio.Task[T]] = []

        def start() -> None:
            started.append(self._loop.create_task(work))
            started[0].add_done_callback(lambda _: ended.set())

        self._loop.call_soon_threadsafe(start)
        try:
            # A signal that another thread receives does not wake an endless wait.
            while not ended.wait(0.2):
                pass
        except BaseException:
            self._loop.call_soon_threadsafe(lambda: started[0].cancel())
            ended.wait()
            raise
        return started[0].result()

    def cancel_submitted(self) -> None:
        """Cancel what was submitted, and wait for its end. The tasks of a library go on, as its closing needs them."""
        self.run(_cancel(lambda: set(self._submitted)))

    def close(self) -> None:
        self.run(_cancel(lambda: asyncio.all_tasks() - {asyncio.current_task()}))
        self.run(self._loop.shutdown_asyncgens())
        self.run(self._loop.shutdown_default_executor())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()


async def in_order(work: Iterator[T | Awaitable[T]], most: int, take: Callable[[T], None]) -> None:
    """Hand each result to `take` in order, while up to `most` later ones are under way."""
    waiting: deque[Any] = deque()

    async def hand_over(keep: int) -> None:
        while waiting and (len(waiting) > keep or not asyncio.isfuture(waiting[0]) or waiting[0].done()):
            take(await waiting[0] if asyncio.isfuture(waiting[0]) else waiting[0])
            waiting.popleft()

    try:
        for count, item in enumerate(work):
            waiting.append(asyncio.ensure_future(item) if inspect.isawaitable(item) else item)
            await hand_over(most)
            if not count % 64:
                await asyncio.sleep(0)
        await hand_over(0)
    finally:
        unfinished = [item for item in waiting if asyncio.isfuture(item)]
        for item in unfinished:
            item.cancel()
        await asyncio.gather(*unfinished, return_exceptions=True)


@asynccontextmanager
async def task_group() -> AsyncIterator[asyncio.TaskGroup]:
    """Open a group of tasks. The first error stops the other tasks, and is raised alone."""
    try:
        async with asyncio.TaskGroup() as group:
            yield group
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None


async def in_parallel(worker: Callable[[], Work], count: int) -> None:
    """Run `count` copies of a worker."""
    async with task_group() as group:
        for _ in range(count):
            group.create_task(worker())


def allow_open_files(count: int) -> None:
    """Raise the limit on open files. Each request in flight holds a socket, and the usual soft limit is 1,024."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 <= soft < count:
            with suppress(ValueError, OSError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (count if hard < 0 else min(count, hard), hard))
