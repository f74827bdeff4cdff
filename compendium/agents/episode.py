"""Takes an agent through a lowering's steps, and keeps what it leaves after each."""

import time
from contextlib import AbstractAsyncContextManager, nullcontext
from typing import Any, Protocol

from compendium.agents.ledger import Ledger, Stop
from compendium.agents.limits import Limits
from compendium.environments.world import World
from compendium.errors import CompendiumError
from compendium.grading.reply import Reply
from compendium.grading.verdict import fault_of
from compendium.models.messages import parts_of
from compendium.spec.attempt import Attempt
from compendium.spec.lowering import Lowering, Message


class Episode:
    def __init__(self, lowering: Lowering, limits: Limits, solution_commands: frozenset[str] = frozenset()) -> None:
        self.lowering = lowering
        self.ledger = Ledger(limits, lowering.limits["max_turns"], solution_commands)
        self.messages: list[Message] = []
        """All that was said, in every step."""
        self.reply = Reply()
        """The agent's last message in this step."""
        self.submissions: list[Reply] = []
        self.stop = "stop"


class Agent(Protocol):
    async def step(self, episode: Episode, world: World, prompt: dict[str, Any]) -> str:
        """Work until the step is over, and say why it is. Raises `Stop` to end the later steps too."""


def _with_text(messages: list[Message], added: str) -> list[Message]:
    *earlier, last = messages
    text = last["content"]
    content = f"{text}\n\n{added}" if isinstance(text, str) else [*parts_of(last), {"type": "text", "text": added}]
    return [*earlier, last | {"content": content}]


async def take_step(agent: Agent, episode: Episode, world: World, number: int, added: str = "") -> None:
    """Have the agent take one step, with `added` at the end of its prompt. Raises `Stop` if no later step follows."""
    lowering = episode.lowering
    if number:
        prompt = lowering.later[number - 1]
        episode.ledger.check()
        paused = time.monotonic()
        try:
            await world.begin(number)
            episode.ledger.forgive(paused)
        except OSError:
            raise Stop("workspace_broken") from None
    else:
        prompt = {"messages": lowering.messages, "tools": lowering.tools, "fresh": True}
    if prompt["fresh"]:
        episode.ledger.forgotten = episode.ledger.turns
    for text in filter(None, (world.opening if (world.toolsets or world.workspace) and not number else "", added)):
        prompt = prompt | {"messages": _with_text(prompt["messages"], text)}
    world.listen(episode.messages, len(episode.messages) + len(prompt["messages"]))
    episode.reply = Reply()
    stop = None
    turns = episode.ledger.turns
    episode.ledger.limit_step(world.live.step(number).seconds if world.live else None)
    try:
        ended = await agent.step(episode, world, prompt)
        episode.stop = ended if episode.stop == "stop" else episode.stop
    except Stop as error:
        if number and episode.ledger.turns == turns:  # The agent had no turn, so the step never ran.
            raise
        stop = error
        if episode.ledger.is_step_over():  # As in Harbor, the next step has its own time.
            episode.stop, stop = error.args[0], None
    episode.ledger.limit_step(None)
    paused = time.monotonic()
    episode.submissions.append(await world.submission(number, episode.reply))
    episode.ledger.forgive(paused)
    if stop:
        raise stop
    if world.is_gate_missed and number < len(lowering.later):
        raise Stop("min_reward")


async def attempt(
    agent: Agent,
    lowering: Lowering,
    opening: AbstractAsyncContextManager[World] | World,
    limits: Limits,
    solution_commands: frozenset[str] = frozenset(),
) -> Attempt:
    """Have the agent take every step, and return the attempt.

    Whatever fails in one attempt is its verdict. Only a `CompendiumError`, such as a wrong key, stops the others.
    A bare `World` has no environment to open, so its attempt's messages hold all that was submitted.
    """
    episode = Episode(lowering, limits, solution_commands)
    start = time.monotonic()
    fault = None
    metrics = {}
    try:
        async with nullcontext(opening) if isinstance(opening, World) else opening as world:
            episode.ledger.forgive(start)
            try:
                for number in range(1 + len(lowering.later)):
                    await take_step(agent, episode, world, number)
            except Stop as stop:
                episode.stop = stop.args[0]
            metrics = dict(world.metrics)
    except CompendiumError:
        raise
    except Exception as error:
        fault = fault_of(error, "environment_crashed")
    ledger = episode.ledger
    submissions = tuple(episode.submissions)
    return Attempt(
        episode.messages or lowering.messages,
        submissions[-1] if submissions else Reply(),
        "error" if fault else episode.stop,
        ledger.prompt_tokens,
        ledger.completion_tokens,
        ledger.retries,
        time.monotonic() - start,
        fault,
        None if fault or isinstance(opening, World) else submissions,
        metrics,
        ledger.reasoning_tokens,
        ledger.cached_tokens,
        ledger.cache_write_tokens,
        ledger.unreported_replies,
    )
