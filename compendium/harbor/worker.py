"""Runs trials in Harbor's own Python, which may not have Compendium. It imports nothing else of ours.

Each line of its input is a trial's config. For each it writes a line with the trial's name, and why it could not be
made if that is so. When its input ends, it cancels what is left and lets Harbor clean up.
"""

import asyncio
import json
import os
import sys
from importlib import import_module
from typing import Any, TextIO


def _plugins() -> str | None:
    """The version of their grader."""
    try:
        return str(import_module("compendium.grading.bundle").grader_version())
    except ImportError:
        return None


async def _run(config: dict[str, Any], replies: TextIO) -> None:
    from harbor.models.trial.config import TrialConfig
    from harbor.trial.trial import Trial

    problem = None
    try:
        trial = await Trial.create(TrialConfig.model_validate(config))
    except Exception as error:
        problem = str(error) or repr(error)
    else:
        try:
            await trial.run()
        except Exception as error:  # It then has no result, which is that trial's fault.
            print(repr(error), file=sys.stderr)
    print(json.dumps([config["trial_name"], problem]), file=replies, flush=True)


async def main() -> None:
    from harbor.models.agent.name import AgentName

    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    requests = os.fdopen(os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # Docker's client would take the requests for its own input.
    print(json.dumps({"agents": sorted(AgentName.values()), "plugins": _plugins()}), file=replies, flush=True)
    running: dict[str, asyncio.Task[None]] = {}
    while line := await asyncio.to_thread(requests.readline):
        if isinstance(request := json.loads(line), dict):
            task = asyncio.create_task(_run(request, replies), name=request["trial_name"])
            running[task.get_name()] = task
            task.add_done_callback(lambda done: running.pop(done.get_name()))
        elif request in running:  # A name alone cancels that trial.
            running[request].cancel()
    for task in running.values():
        if not task.cancelling():  # A second time would cut its clean-up short.
            task.cancel()
    await asyncio.gather(*running.values(), return_exceptions=True)


if __name__ == "__main__":
    asyncio.run(main())
