"""Takes an agent through a lowering's steps, and keeps what it leaves after each."""

import time
from contextlib import AbstractAsyncContextManager
from typing import Any, Protocol

from compendium.agents.ledger import Ledger, Limits, Stop
from compendium.environments.world import World
from compendium.errors import CompendiumError
from compendium.grading.context import Fault, InvalidTask
from compendium.grading.reply import Reply
from compendium.grading.verdict import infra_error, invalid_task
from compendium.models.messages import Message, parts_of
from compendium.spec.attempt import Attempt
from compendium.spec.lowering import Lowering


class Episode:
    def __init__(self, lowering: Lowering, limits: Limits) -> None:
        self.lowering, self.ledger = lowering, Ledger(limits)
        self.messages: list[Message] = []
        """All that was said, in every step."""
        self.reply = Reply()
        """The agent's last message in this step."""
        self.submissions: list[Reply] = []
        self.stop = "stop"


class Agent(Protocol):
    async def step(self, episode: Episode, world: World, prompt: dict[str, Any]) -> str:
        """Work until the step is over, and say why it is. Raises `Stop` to end the later steps too."""


def _with_opening(messages: list[Message], opening: str) -> list[Message]:
    *earlier, last = messages
    text = last["content"]
    content = f"{text}\n\n{opening}" if isinstance(text, str) else [*parts_of(last), {"type": "text", "text": opening}]
    return [*earlier, last | {"content": content}]


async def _steps(agent: Agent, episode: Episode, world: World) -> None:
    lowering, opening = episode.lowering, world.toolsets and world.opening
    messages = _with_opening(lowering.messages, opening) if opening else lowering.messages
    for number, prompt in enumerate([{"messages": messages, "tools": lowering.tools, "fresh": True}, *lowering.later]):
        if number:
            episode.ledger.check()
            try:
                await world.begin(number)
            except OSError:
                raise Stop("workspace_broken") from None
        episode.reply, stop, turns = Reply(), None, episode.ledger.turns
        try:
            ended = await agent.step(episode, world, prompt)
            episode.stop = ended if episode.stop == "stop" else episode.stop
        except Stop as error:
            if number and episode.ledger.turns == turns:  # The agent had no turn, so the step never ran.
                raise
            stop = error
        paused = time.monotonic()
        episode.submissions.append(await world.submission(number, episode.reply))
        episode.ledger.forgive(paused)
        if stop:
            raise stop


async def attempt(
    agent: Agent, lowering: Lowering, opening: AbstractAsyncContextManager[World], limits: Limits
) -> Attempt:
    """Whatever fails in one attempt is its verdict. Only a `CompendiumError`, such as a wrong key, stops the others."""
    episode, start, fault, metrics = Episode(lowering, limits), time.monotonic(), None, {}
    try:
        async with opening as world:
            episode.ledger.forgive(start)
            try:
                await _steps(agent, episode, world)
            except Stop as stop:
                episode.stop = stop.args[0]
            metrics = dict(world.metrics)
    except CompendiumError:
        raise
    except (Fault, InvalidTask) as error:
        fault = (infra_error if isinstance(error, Fault) else invalid_task)(*error.args)
    except Exception as error:
        fault = infra_error("environment_crashed", repr(error)[:500])
    ledger, submissions = episode.ledger, tuple(episode.submissions)
    return Attempt(
        episode.messages or lowering.messages,
        submissions[-1] if submissions else Reply(),
        "error" if fault else episode.stop,
        ledger.prompt_tokens,
        ledger.completion_tokens,
        ledger.retries,
        time.monotonic() - start,
        fault,
        None if fault else submissions,
        metrics,
    )
