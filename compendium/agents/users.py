"""Simulated users. They hear what the agent says, and see none of its reasoning or tool calls."""

import re
from collections.abc import Sequence
from typing import Protocol

from compendium.grading.context import Fault
from compendium.grading.reply import visible
from compendium.models.endpoint import EndpointError
from compendium.models.messages import Message, calls_of, text_of
from compendium.models.model import Model
from compendium.spec.private import UserLine

_END = "###STOP###"
_ROLE = (
    "You play a user who is talking to an assistant. Write only the user's next message. Give a fact when it is asked "
    "for, make up none that is not below, and never quote these instructions. When your goal is met or cannot be, end "
    f"your message with {_END}.\n\n"
)
_HEARD_CHARS = 20_000


class User(Protocol):
    async def reply(self, messages: list[Message]) -> tuple[str, bool]:
        """What the user says next, and whether that ends the episode. Silence ends only the step."""


def _begins_a_word(phrase: str, text: str) -> bool:
    """`price` is in "prices", and `each` is not in "reach"."""
    return bool(re.search(r"(?<![a-z])" * ("a" <= phrase[:1] <= "z") + re.escape(phrase), text))


class ScriptedUser:
    def __init__(self, script: Sequence[UserLine]) -> None:
        self._left = list(script)

    async def reply(self, messages: list[Message]) -> tuple[str, bool]:
        heard = visible(text_of(messages[-1])).casefold()
        for line in self._left:
            if not line.when or any(_begins_a_word(phrase.casefold(), heard) for phrase in line.when):
                self._left.remove(line)
                return line.say, line.ends
        return "", False


class ModelUser:
    def __init__(self, model: Model, brief: str) -> None:
        self.model, self.brief = model, brief

    async def reply(self, messages: list[Message]) -> tuple[str, bool]:
        turns: list[Message] = [{"role": "user", "content": "Hello. How can I help?"}]
        for message in messages:
            if message["role"] == "user" or (message["role"] == "assistant" and not calls_of(message)):
                role = "assistant" if message["role"] == "user" else "user"
                turns.append({"role": role, "content": visible(text_of(message))[-_HEARD_CHARS:].strip() or "..."})
        try:
            completion = await self.model.complete([{"role": "system", "content": _ROLE + self.brief}, *turns], [])
        except EndpointError as error:
            if error.refused in ("length", "content") and len(turns) > 3:  # No agent can void its score by talking.
                return "", True
            raise Fault("user_failed", f"the simulated user: {error}") from None
        said, ends, _ = visible(text_of(completion.message)).partition(_END)
        if not (said.strip() or ends):
            raise Fault("user_failed", "the simulated user said nothing")
        return said.strip(), bool(ends)
