"""Calls blocking code from the event loop, so that cancelling an attempt leaks nothing."""

import asyncio
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, asynccontextmanager
from typing import Any, TypeVar

T = TypeVar("T")


class Threads(ThreadPoolExecutor):
    async def call(self, function: Callable[..., T], *arguments: Any) -> T:
        return await asyncio.wrap_future(self.submit(function, *arguments))

    @asynccontextmanager
    async def entered(self, manager: AbstractContextManager[T]) -> AsyncIterator[T]:
        """If the task is cancelled while `manager` starts or ends, the pool's shutdown still waits for its end."""
        starting = self.submit(manager.__enter__)

        def leave() -> None:
            if not starting.cancelled() and starting.exception() is None:
                manager.__exit__(None, None, None)

        try:
            yield await asyncio.wrap_future(starting)
        finally:
            await asyncio.shield(asyncio.wrap_future(self.submit(leave)))
