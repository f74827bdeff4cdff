"""What carries out an agent's tool calls."""

from collections.abc import Mapping
from typing import Any


class ToolError(Exception):
    """The agent's mistake, which goes back to it as the call's result."""


class Toolset:
    """A failure that is not the agent's raises `Fault`."""

    functions: list[dict[str, Any]]
    """Each tool's `name`, `description` and `parameters`."""
    opening: str = ""
    """What the agent is to be told at the start."""
    done: bool = False
    """Whether it has ended the episode."""

    async def call(self, name: str, arguments: Mapping[str, Any], seconds: float) -> str:
        raise NotImplementedError

    async def state(self) -> Any:
        """JSON, or None if it has no state to grade."""


def texts(arguments: Mapping[str, Any], *names: str) -> list[str]:
    if not all(isinstance(arguments.get(name), str) for name in names):
        raise ToolError(f"it takes the text arguments {' and '.join(names)}")
    return [arguments[name].encode(errors="replace").decode() for name in names]
