"""The sidecar's first process. Harbor writes a step's number to its pipe when the step is over."""

from __future__ import annotations

import asyncio
import json
import os
import threading
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, suppress
from http.server import ThreadingHTTPServer
from pathlib import Path
from typing import TypeVar

from compendium.grading.exported.snapshots import OUT
from compendium.grading.exported.submissions import (
    COLLECTED,
    KEPT,
    LONGEST_ANSWER,
    NEVER_RAN,
    RECORD,
    SNAPSHOT,
    read_file,
)
from compendium.grading.reply import ANSWER_FILE
from compendium.providers.sidecar import PORT
from compendium.providers.sidecar.episode import Episode, Opener, provided
from compendium.providers.sidecar.web import Tools, handler_for

T = TypeVar("T")

TASK, _ASK, _DONE = "/private/task", "/private/ask", "/private/done"


def keep_command(step: int) -> str:
    return f"until [ -p {_DONE} ]; do sleep 0.1; done; echo {step} > {_ASK} && cat {_DONE}"


def _take(name: str, most: int) -> bytes | None:
    """It is removed, so that it cannot stand in for a later step's."""
    data = read_file(Path(OUT, name), most)
    with suppress(OSError):
        Path(OUT, name).unlink()
    return data


async def _keep(episode: Episode, stack: AsyncExitStack, step: int) -> None:
    (folder := Path(KEPT, str(step))).mkdir(parents=True)
    for name, most in ((ANSWER_FILE, LONGEST_ANSWER), (SNAPSHOT, episode.plan["longest"])):
        if (data := _take(name, most)) is not None:
            (folder / name).write_bytes(data)
    record = await episode.end_step(_take(NEVER_RAN, 0) is not None)
    record["is_collected"] = _take(COLLECTED, 0) is not None
    if step == len(episode.plan["control"]):
        with suppress(Exception):  # A server may hold only one session.
            await stack.aclose()
        record["control"] = await episode.control()
    (folder / RECORD).write_text(json.dumps(record))


async def serve(opener: Opener) -> None:
    # A task's own server runs here as another user.
    os.chmod(os.path.dirname(TASK), 0o700)
    os.makedirs(KEPT, 0o700)
    os.chmod(OUT, 0o777)
    episode, loop, turn = Episode(Path(TASK), opener), asyncio.get_running_loop(), asyncio.Lock()

    async def in_turn(work: Callable[[], Awaitable[T]]) -> T:
        async with turn:
            return await work()

    def call(name: str, given: str) -> tuple[str, bool]:
        return asyncio.run_coroutine_threadsafe(in_turn(lambda: episode.call(name, given)), loop).result()

    async with AsyncExitStack() as stack:
        await episode.open(stack)
        server = ThreadingHTTPServer(("127.0.0.1", PORT), handler_for(Tools(episode.functions, call, episode.is_done)))
        threading.Thread(target=server.serve_forever, daemon=True).start()
        for pipe in (_ASK, _DONE):
            os.mkfifo(pipe)
        while True:
            step = int(await asyncio.to_thread(Path(_ASK).read_text))
            async with turn:
                await _keep(episode, stack, step)
            await asyncio.to_thread(Path(_DONE).write_text, "")


def main() -> None:
    asyncio.run(serve(provided))
