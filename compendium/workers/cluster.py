"""Workers on a Ray cluster. Ray places each item, and gives it to another node if its own dies."""

import logging
import os
import pickle
import socket
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from functools import lru_cache
from importlib.util import find_spec
from itertools import islice
from typing import Any

from compendium import __version__
from compendium.errors import CompendiumError, clip
from compendium.grading.bundle import grader_version

_RETRIES = 5
_AHEAD = 4
"""How many items for each worker may be done before an earlier one is."""


def cluster_cores() -> int:
    """Joins the cluster that RAY_ADDRESS names, or the one on this machine. It never starts one."""
    if find_spec("ray") is None:
        raise CompendiumError("--engine ray needs Ray. Install Compendium with its `ray` extra.")
    import ray

    if not ray.is_initialized():
        try:
            ray.init(os.environ.get("RAY_ADDRESS") or "auto", log_to_driver=False, logging_level=logging.ERROR)
        except (OSError, ValueError, RuntimeError) as error:
            raise CompendiumError(
                f"No Ray cluster lets this command in ({clip(error, 300)}). Set RAY_ADDRESS, and its token as for any "
                "job if it has one, or start one with `ray start --head`."
            ) from None
    return max(1, int(ray.cluster_resources().get("CPU", 0)))


@lru_cache(maxsize=1)
def _loaded(job: bytes) -> Any:
    return pickle.loads(job)


def _call(release: tuple[str, str], job: bytes, item: bytes) -> tuple[str | None, Any]:
    try:
        if release != (__version__, grader_version()):
            raise CompendiumError("It has another release of Compendium. Install the same on every node.")
        return None, _loaded(job)(pickle.loads(item))
    except CompendiumError as error:
        return f"On the Ray node {socket.gethostname()}: {error}", None


def on_cluster(
    job: Callable[[Any], Any], items: Iterator[Any], count: int, in_order: bool
) -> Generator[Any, None, None]:
    import ray

    call = ray.remote(max_retries=_RETRIES, scheduling_strategy="SPREAD")(_call)
    release, sent, numbered = (__version__, grader_version()), ray.put(pickle.dumps(job)), enumerate(items)
    running: dict[Any, int] = {}
    done: dict[int, Any] = {}
    due = 0
    try:
        while True:
            for number, item in islice(numbered, count - len(running) if len(done) < _AHEAD * count else 0):
                running[call.remote(release, sent, pickle.dumps(item))] = number
            if not running:
                return
            (ended,), _ = ray.wait(list(running))
            problem, result = ray.get(ended)
            if problem:
                raise CompendiumError(problem)
            number = running.pop(ended)
            done[number if in_order else due] = result
            while due in done:
                yield done.pop(due)
                due += 1
    except ray.exceptions.RayError as error:
        raise CompendiumError(
            f"Ray gave up: {clip(str(error).strip().splitlines()[-1], 200)}. Check that each node is up, has "
            "Compendium installed and sees the same storage. Then run the same command again."
        ) from None
    finally:
        for left in running:
            with suppress(Exception):
                ray.cancel(left)
