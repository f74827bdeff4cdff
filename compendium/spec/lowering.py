"""A task as one model meets it. Lowerings are made on demand, by the million, so they are plain tuples."""

from typing import Any, NamedTuple


class Lowering(NamedTuple):
    """Holds nothing private: `task_id` and `task_digest` point at the spec that does."""

    id: str
    task_id: str
    task_digest: str
    encoding: str
    binding: str
    messages: list[dict[str, Any]]
    """In the shape of OpenAI's chat API, as are `tools`."""
    tools: list[dict[str, Any]]
    limits: dict[str, int]
    tags: tuple[str, ...]
    later: tuple[dict[str, Any], ...] = ()
    """For each step after the first: its `messages` and `tools`, and whether it starts a `fresh` conversation."""
