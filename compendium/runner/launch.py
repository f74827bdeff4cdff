"""Who makes a run's attempts."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import orjson

from compendium.agents import scripted
from compendium.agents.episode import Agent
from compendium.agents.loop import ToolLoop
from compendium.agents.users import user_of
from compendium.errors import CompendiumError
from compendium.grading.verdict import Verdict, invalid_task
from compendium.models.model import APIS, EFFORTS, Model, model_at
from compendium.runner.regrade import same_order
from compendium.runner.responses import Response
from compendium.spec.lowering import Lowering
from compendium.spec.task import TaskSpec
from compendium.spec.variants import as_shown

if TYPE_CHECKING:
    from compendium.agents.outside.command import Command

AGENTS = ("chat", "command", "oracle", "null", "replay")
NO_ORACLE = invalid_task("no_oracle", "no solution is known, so the oracle agent has nothing to give")
_NO_TRANSCRIPT = invalid_task("no_transcript", "the transcripts hold none for this attempt")


def agent_name(agent: str | None, has_model: bool, settings: bool, command: str | None, transcripts: object) -> str:
    name = agent or ("command" if command else "replay" if transcripts else "chat")
    if name not in AGENTS:
        raise CompendiumError(
            f"There is no agent {name!r}. Give one of: {', '.join(AGENTS)}. Harbor's need --engine harbor."
        )
    if (name == "command") != bool(command) or (name == "replay") != bool(transcripts):
        raise CompendiumError("--agent command goes with --agent-command, and --agent replay with --transcripts.")
    if not has_model if name in ("chat", "command") else settings:
        raise CompendiumError(
            "Give --model NAME with --base-url URL, or else --agent oracle, null or replay with no model settings."
        )
    return name


def sampling_of(
    api: str, effort: str | None, extra_body: Mapping[str, Any] | None, **named: float | None
) -> dict[str, Any]:
    if api not in APIS or effort not in (None, *EFFORTS):
        raise CompendiumError(f"--api is one of {', '.join(APIS)}, and --reasoning-effort one of {', '.join(EFFORTS)}.")
    for name, value in named.items():
        if value is not None and not 0 <= value < math.inf:
            raise CompendiumError(f"--{name.replace('_', '-')} must be 0 or more, not {value}.")
    for name in {"model", "messages", "input", "tools", "stream", "n"}.intersection(extra_body or ()):
        raise CompendiumError(f"--extra-body cannot set {name!r}, which the runner sets. Leave it out.")
    try:
        text = orjson.dumps(dict(extra_body or {})).decode()
    except TypeError as error:
        raise CompendiumError(f"--extra-body cannot be sent as JSON ({error}). Change that value.") from None
    if re.search(r'(?i)(api[_-]?key|authorization|password|secret|(access|auth)_token)":', text):
        raise CompendiumError("--extra-body is stored with the run, so it cannot hold a key. Use --api-key-env.")
    given = {**named, "reasoning_effort": effort}
    return {**(extra_body or {}), **{name: value for name, value in given.items() if value is not None}}


def policy_model(
    name: str,
    base_url: str | Sequence[str],
    api: str,
    key_env: str | None,
    sampling: Mapping[str, Any],
    timeout: float,
    retries: int,
) -> Model:
    usual = "ANTHROPIC_API_KEY" if api == "anthropic" else "OPENAI_API_KEY"
    key = key_env or usual
    return model_at(name, base_url, key, key != usual, sampling, timeout=timeout, retries=retries, api=api)


def replayed(spec: TaskSpec, lowering: Lowering, response: Response) -> Agent:
    try:
        script = scripted.replay(lowering, response.content)
    except ValueError as error:
        raise CompendiumError(f"{response.where}: {error}. Mend or remove it.") from None
    return ToolLoop(script, script if spec.requirements.user else None)


@dataclass(frozen=True)
class Launch:
    agent: str
    model: Model | None
    user_model: Model | None
    command: "Command | None"
    transcript: Callable[[Lowering, int], Response | None] | None

    def agent_for(self, spec: TaskSpec, lowering: Lowering, sample: int) -> Agent | Verdict:
        """Or why there is none. The oracle and the null agent have no use for a user."""
        if self.model and self.command:
            from compendium.agents.outside.command import CommandAgent

            return CommandAgent(self.command, self.model)
        if self.model:
            return ToolLoop(self.model, user_of(spec, self.user_model))
        if self.transcript:
            response = self.transcript(lowering, sample)
            if response and response.variant not in (None, lowering.variant):
                raise CompendiumError(
                    f"{response.where} was of another variant. Give the --vary and --epoch that it had."
                )
            try:
                if response:
                    same_order(as_shown(spec, lowering.variant), response)
            except ValueError as error:
                raise CompendiumError(f"{response and response.where}: {error}, and --vary and --epoch.") from None
            return (
                _NO_TRANSCRIPT
                if response is None
                else response.attempt.get("fault") or replayed(spec, lowering, response)
            )
        if self.agent == "null":
            return ToolLoop(scripted.null(spec))
        messages = scripted.oracle_messages(as_shown(spec, lowering.variant), lowering.encoding)
        return ToolLoop(scripted.Script(messages)) if messages else NO_ORACLE
