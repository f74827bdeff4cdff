"""Converts rows on every core, and gives the records back in order.

The workers are plain subprocesses: a fork would share the grader's own workers, and `multiprocessing` would run the
user's script again.
"""

import os
import pickle
import subprocess
import sys
from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack
from typing import Any

from compendium.errors import CompendiumError
from compendium.ingest.readers import Row
from compendium.spec import blobs
from compendium.spec.portable import large_files
from compendium.spec.task import Rejection, TaskSpec

Numbered = tuple[int, Row]
Convert = Callable[[Numbered], TaskSpec | Rejection]
_BATCH_ROWS, _BATCH_BYTES = 200, 4 << 20


def _batch(rows: Iterator[Numbered]) -> list[Numbered]:
    batch, size = [], 0
    for numbered in rows:
        batch.append(numbered)
        size += len(numbered[1].text) + sum(len(cell) for cell in numbered[1].data.values() if isinstance(cell, bytes))
        if len(batch) == _BATCH_ROWS or size > _BATCH_BYTES:
            break
    return batch


def _send(stream: Any, value: Any) -> None:
    pickle.dump(value, stream)
    stream.flush()


def on_every_core(convert: Convert, rows: Iterator[Numbered]) -> Generator[TaskSpec | Rejection, None, None]:
    argv, busy = [sys.executable, "-P", "-m", __name__], deque[Any]()
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with ExitStack() as stack:
        while len(busy) < cores and (batch := _batch(rows)):
            pipe = subprocess.PIPE
            worker = subprocess.Popen(argv, stdin=pipe, stdout=pipe, env=environment, start_new_session=True)
            stack.enter_context(worker)
            stack.callback(worker.kill)
            _send(worker.stdin, (convert, batch))
            busy.append(worker)
        while busy:
            worker, batch = busy.popleft(), _batch(rows)
            try:
                reply = pickle.load(worker.stdout)
            except (EOFError, pickle.UnpicklingError):
                raise CompendiumError("A worker of the import ended early. Check this machine's memory.") from None
            if isinstance(reply, CompendiumError):
                raise reply
            if batch:
                _send(worker.stdin, (None, batch))
                busy.append(worker)
            for data in reply[1]:
                blobs.keep(data)
            yield from reply[0]


def _work() -> None:
    replies, convert = os.fdopen(os.dup(1), "wb"), None
    os.dup2(2, 1)
    requests = os.fdopen(0, "rb")
    while requests.peek(1):
        first, batch = pickle.load(requests)
        convert = convert or first
        try:
            records = list(map(convert, batch))
            _send(
                replies, (records, {data for one in records if isinstance(one, TaskSpec) for data in large_files(one)})
            )
        except CompendiumError as error:
            _send(replies, error)


if __name__ == "__main__":
    _work()
