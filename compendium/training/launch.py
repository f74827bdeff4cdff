"""How one attempt of a batch is to be made."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from compendium.agents.ledger import Limits
from compendium.errors import CompendiumError, require_positive
from compendium.models.model import APIS
from compendium.store.location import PathLike
from compendium.training.policies import Generate


@dataclass(frozen=True, kw_only=True)
class Launch:
    """A model, as `generate` or as `model` with `base_url`, and the agent and limits of an attempt."""

    generate: Generate | None = None
    """The trainer's own engine: an async function from a `TokenRequest` to a `TokenReply`."""
    model: str | None = None
    base_url: str | None = None
    api: Literal["completions", "chat", "responses", "anthropic"] = "completions"
    """`completions` is sent token ids, and so alone keeps a prefix under every template."""
    api_key_env: str | None = None
    sampling: Mapping[str, Any] = field(default_factory=dict)
    max_response_tokens: int | None = None
    """Of one sequence, with what tools and users said."""
    max_prompt_tokens: int | None = None
    """An attempt whose next prompt would be longer is over."""
    max_turns: int | None = None
    max_seconds: float | None = None
    engine: Literal["local", "harbor"] = "local"
    agent: str = "chat"
    """With the engine `harbor`, it may be one of Harbor's that calls its model from this machine."""
    harbor_config: PathLike | None = None
    user_model: str | None = None
    user_base_url: str | None = None
    user_api_key_env: str = "USER_API_KEY"

    def __post_init__(self) -> None:
        require_positive(max_turns=self.max_turns, max_seconds=self.max_seconds)
        require_positive(max_response_tokens=self.max_response_tokens, max_prompt_tokens=self.max_prompt_tokens)
        if bool(self.generate) == bool(self.base_url) or bool(self.model) != bool(self.base_url):
            raise CompendiumError("A launch needs `generate`, or else `model` with `base_url`.")
        if self.api not in ("completions", *APIS) or self.engine not in ("local", "harbor"):
            raise CompendiumError(
                f"A launch's api is completions or one of {', '.join(APIS)}, and its engine local or harbor."
            )
        if self.engine == "local" and (self.agent != "chat" or self.harbor_config):
            raise CompendiumError('`agent` and `harbor_config` go with engine="harbor". Give that, or leave them out.')
        if (self.max_response_tokens or self.max_prompt_tokens) and not self.takes_tokens:
            raise CompendiumError('A limit on tokens needs api="completions" or `generate`. Leave it out.')

    @property
    def takes_tokens(self) -> bool:
        return bool(self.generate) or self.api == "completions"

    @property
    def limits(self) -> Limits:
        return Limits(self.max_turns, max_seconds=self.max_seconds)
