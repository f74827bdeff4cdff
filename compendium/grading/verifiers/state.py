"""Grades the final state of a task's tools.

A state is a JSON object: `tools` has each tool set's state by name, `files` what changed in the workspace, and
`replied` whether the agent ended with words.
"""

from __future__ import annotations

import hashlib
import json
from dataclasses import dataclass
from typing import Any, ClassVar

from compendium.grading.context import Context, InvalidTask
from compendium.grading.values import difference
from compendium.grading.verdict import Status, Verdict, judged


def read_state(answer: str, context: Context) -> dict[str, Any]:
    if len(answer) > 50_000:
        context.block()
    state: dict[str, Any] = json.loads(answer)
    return state


def _named(expected: Any, found: Any) -> Any:
    """`found` without the keys that `expected` does not have."""
    if isinstance(expected, dict) and isinstance(found, dict):
        return {name: _named(expected[name], value) for name, value in found.items() if name in expected}
    if isinstance(expected, list) and isinstance(found, list) and len(expected) == len(found):
        return list(map(_named, expected, found))
    return found


@dataclass(frozen=True, kw_only=True)
class State:
    expected: dict[str, Any] | None = None
    """The state of each tool set that counts, by its name."""
    partial: bool = False
    """Whether keys that `expected` does not have are passed over, at any depth."""
    needs_reply: bool = False
    """For a task whose right move is to change nothing, so that silence does not pass."""
    reward_at: str | None = None
    """In place of `expected`: the dotted path of a number in the state, such as `game.reward`."""
    scale: tuple[float, float] = (0, 1)
    """The values of that number that give the rewards 0 and 1."""

    version: ClassVar[int] = 1
    kinds: ClassVar[tuple[str, ...]] = ("state",)

    def __post_init__(self) -> None:
        if bool(self.expected) == bool(self.reward_at) or self.scale[0] == self.scale[1]:
            raise ValueError("give either expected, or reward_at with a scale of two different numbers")

    def _scaled(self, tools: Any) -> Verdict:
        for name in str(self.reward_at).split("."):
            if not isinstance(tools, dict) or name not in tools:
                raise InvalidTask("no_reward", f"the state has no {self.reward_at}")
            tools = tools[name]
        if not isinstance(tools, int | float | None) or tools != tools:
            raise InvalidTask("no_reward", f"{self.reward_at} is not a number")
        reward = 0 if tools is None else min(1, max(0, (tools - self.scale[0]) / (self.scale[1] - self.scale[0])))
        return Verdict(Status.GRADED, reward, "correct" if reward == 1 else "below_full_reward")

    def verify(self, answer: str, context: Context) -> Verdict:
        state = read_state(answer, context)
        if self.needs_reply and not state.get("replied"):
            return judged(False, wrong="no_reply")
        if not self.expected:
            return self._scaled(state.get("tools"))
        for name in self.expected.keys() - state.get("tools", {}).keys():
            raise InvalidTask("no_state", f"the task has no tools named {name!r} that have a state")
        found = {name: state["tools"][name] for name in self.expected}
        found = _named(self.expected, found) if self.partial else found
        problem, vote = difference(self.expected, found), hashlib.sha256(json.dumps(found, sort_keys=True).encode())
        return judged(not problem, vote.hexdigest()[:16], detail=(problem or "")[:300])
