"""Runs many workers on one event loop, from ordinary code."""

import asyncio
import inspect
import sys
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar

T = TypeVar("T")
Work = Coroutine[Any, Any, None]


def new_loop() -> asyncio.AbstractEventLoop:
    if sys.platform == "win32":
        return asyncio.new_event_loop()
    import uvloop

    return uvloop.new_event_loop()


def _in_a_loop() -> bool:
    with suppress(RuntimeError):
        return asyncio.get_running_loop() is not None
    return False


def run_to_end(work: Work) -> None:
    """Ctrl-C cancels `work` and lets it clean up, also in a notebook, whose own loop is in the way."""
    if not _in_a_loop():
        with asyncio.Runner(loop_factory=new_loop) as runner:
            runner.run(work)
        return
    loop = new_loop()
    task = loop.create_task(work)
    try:
        with ThreadPoolExecutor(1) as thread:
            try:
                thread.submit(loop.run_until_complete, task).result()
            finally:
                loop.call_soon_threadsafe(task.cancel)
    finally:
        loop.close()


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


async def in_parallel(worker: Callable[[], Work], count: int) -> None:
    """The first error stops the other workers, and is raised alone."""
    try:
        async with asyncio.TaskGroup() as group:
            for _ in range(count):
                group.create_task(worker())
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None


def allow_open_files(count: int) -> None:
    """Each request in flight holds a socket, and the usual soft limit is 1,024."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 <= soft < count:
            with suppress(ValueError, OSError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (count if hard < 0 else min(count, hard), hard))
