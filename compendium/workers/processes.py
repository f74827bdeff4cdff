"""Workers on this machine.

They are plain subprocesses: a fork would share the grader's own workers, and `multiprocessing` would run the user's
script again. One stops, and cleans up, when its input closes, so none outlives a command that was killed.
"""

import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import traceback
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import IO, Any

from compendium.errors import CompendiumError
from compendium.process import lasting_objects, own_this_process

_TRIES = 3
_PIPE_BYTES = 1 << 20


def _send(stream: IO[bytes] | None, value: Any) -> None:
    assert stream
    stream.write(pickle.dumps(value, pickle.HIGHEST_PROTOCOL))
    stream.flush()


def _widen(pipe: IO[bytes] | None) -> None:
    """Let a pipe hold a whole batch where the system allows, so that the two ends do not take turns at every 64 KB."""
    if sys.platform == "linux" and pipe:
        import fcntl

        with suppress(OSError):
            fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)


class WorkerPool:
    """Each thread that calls talks to a worker of its own. A worker that dies is replaced, and gets the item again."""

    def __init__(self, job: Callable[[Any], Any]) -> None:
        self._job = pickle.dumps(job)
        self._own = threading.local()
        self._lock = threading.Lock()
        self._started: list[subprocess.Popen[bytes]] = []
        self._is_closed = False

    def _start(self) -> subprocess.Popen[bytes]:
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
        argv, pipe = [sys.executable, "-P", "-m", __name__], subprocess.PIPE
        with self._lock:
            if self._is_closed:
                raise EOFError
            worker = subprocess.Popen(argv, stdin=pipe, stdout=pipe, env=environment, start_new_session=True)
            self._started.append(worker)
        _widen(worker.stdin)
        _widen(worker.stdout)
        _send(worker.stdin, self._job)
        return worker

    def call(self, item: Any) -> Any:
        for _ in range(_TRIES):
            try:
                worker = self._own.worker = getattr(self._own, "worker", None) or self._start()
                _send(worker.stdin, pickle.dumps(item, pickle.HIGHEST_PROTOCOL))
                assert worker.stdout
                error, result = pickle.load(worker.stdout)
            except (EOFError, BrokenPipeError, ValueError, pickle.UnpicklingError):
                self._own.worker = None
                continue
            if error:
                raise error
            return result
        raise CompendiumError(f"A worker died {_TRIES} times on the same rows. Check this machine's memory.")

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
        for worker in self._started:
            with suppress(OSError):
                assert worker.stdin
                worker.stdin.close()
        for worker in self._started:
            try:
                worker.wait(60)
            except subprocess.TimeoutExpired:
                worker.kill()


def in_processes(job: Callable[[Any], Any], items: Iterator[Any], count: int) -> Generator[Any, None, None]:
    pool = WorkerPool(job)
    threads = ThreadPoolExecutor(count)
    waiting = deque[Future[Any]]()
    try:
        for item in items:
            waiting.append(threads.submit(pool.call, item))
            while waiting and (len(waiting) > 3 * count or waiting[0].done()):
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
        pool.close()
        threads.shutdown()


def _listen(requests: IO[bytes], inbox: "queue.SimpleQueue[bytes]") -> None:
    with suppress(EOFError, pickle.UnpicklingError):
        while True:
            inbox.put(pickle.load(requests))
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)


def _work() -> None:
    signal.signal(signal.SIGINT, signal.default_int_handler)
    own_this_process()
    requests = os.fdopen(os.dup(0), "rb")
    replies = os.fdopen(os.dup(1), "wb")
    inbox = queue.SimpleQueue[bytes]()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    threading.Thread(target=_listen, args=(requests, inbox), daemon=True).start()
    given = inbox.get()
    job = None
    reply: tuple[Exception | None, Any]
    try:
        while item := inbox.get():
            try:
                if job is None:
                    with lasting_objects():
                        job = pickle.loads(given)
                reply = None, job(pickle.loads(item))
            except (CompendiumError, OSError) as error:
                reply = error, None
            except Exception:
                reply = RuntimeError(traceback.format_exc()), None
            _send(replies, reply)
    finally:
        if job is not None and hasattr(job, "close"):
            job.close()


if __name__ == "__main__":
    with suppress(KeyboardInterrupt, BrokenPipeError):
        _work()
    os._exit(0)  # Its thread may hold the input, which an orderly exit would wait for.
