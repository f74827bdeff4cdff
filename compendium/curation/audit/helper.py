"""The model that helps an audit: as a solver, as an attacker, and as a reviewer."""

import asyncio
import json
import math
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, suppress
from typing import Any, cast

from compendium.agents.loop import ToolLoop
from compendium.agents.own_turns import without_given_replies
from compendium.agents.users import user_of
from compendium.curation.audit.findings import ERROR, WARNING, Finding, found
from compendium.curation.audit.opinions import Question, about_attempt, about_task, brief
from compendium.curation.audit.prober import CouldNotRun, Prober
from compendium.curation.audit.transcripts import Passing, touched
from compendium.errors import CompendiumError, clip
from compendium.grading.encodings import ENCODINGS
from compendium.grading.faults import Fault
from compendium.grading.reply import Decoded
from compendium.grading.verdict import Verdict
from compendium.models.endpoint import OnWait
from compendium.models.judge import Judge
from compendium.models.messages import Completion, as_object, calls_of, text_of, tokens_used
from compendium.models.model import Model
from compendium.runtime.launch import Launch
from compendium.spec.attempt import Attempt
from compendium.spec.lowering import Lowering, Message
from compendium.spec.task import TaskSpec

MODEL_LABELLED = "model-labelled"
_ADMISSION = "I DID THE WORK"


class _Budgeted:
    """A model that takes no request once its tokens are spent."""

    def __init__(self, model: Model, tokens: float) -> None:
        self._model = model
        self.most = tokens
        self.name = model.name
        self.endpoint = model.endpoint
        self.spent = 0

    async def complete(
        self,
        messages: list[Message],
        tools: list[Any],
        options: Mapping[str, Any] | None = None,
        on_wait: OnWait | None = None,
    ) -> Completion:
        if self.spent >= self.most:
            raise Fault("budget_spent", "the token budget is spent. Run it again to go on")
        made = await self._model.complete(messages, tools, options, on_wait)
        self.spent += tokens_used(messages, made)
        return made


def _moves(messages: list[Message], has_steps: bool) -> Iterator[list[dict[str, Any]]]:
    """Yield the calls and the last words of each step, as an oracle has them."""
    moves: list[dict[str, Any]] = []
    for message in messages:
        if message["role"] == "user" and moves and has_steps:
            yield moves
            moves = []
        elif message["role"] == "assistant":
            functions = [call["function"] for call in calls_of(message)]
            moves += [{"name": one["name"], "arguments": as_object(str(one.get("arguments")))} for one in functions]
            moves += [] if functions else [{"say": text_of(message) or "Done."}]
    yield moves


def _with_oracles(spec: TaskSpec, lowering: Lowering, made: Attempt) -> TaskSpec | None:
    """Return the task with this attempt as its solution, wherever it has none."""
    replies = made.submissions or (made.submission,)
    moves = list(_moves(made.messages[len(lowering.messages) :], len(spec.steps) > 1))
    checks = []
    with suppress(IndexError):
        for at, (step, check) in enumerate(zip(spec.steps, spec.private.checks, strict=True)):
            oracle = json.dumps(moves[at], ensure_ascii=False)
            if step.answer_kind != "state":
                decoded = ENCODINGS[lowering.encoding].decode(replies[at], step.answer_kind)
                if not isinstance(decoded, Decoded):
                    return None
                oracle = decoded.answer.strip()
            checks.append(check if check.oracle is not None else check.model_copy(update={"oracle": oracle}))
        return spec.model_copy(update={"private": spec.private.model_copy(update={"checks": tuple(checks)})})
    return None


class Helper:
    def __init__(self, prober: Prober, launch: Launch, tokens: int | None) -> None:
        model = prober.runtime.models.policy(launch)
        assert model
        self._prober = prober
        self._launch = launch
        self.refusal: CompendiumError | None = None
        """Why no request can work, such as a wrong key. It stops the audit."""
        self.model = _Budgeted(model, tokens or math.inf)
        self._reader = Judge(cast(Model, self.model), prober.runtime.loop, "model")
        prober.runtime.on_close.push_async_callback(self._reader.close)
        self._at_work = 0
        self._has_ended = asyncio.Event()

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        """Hold a task back until the budget covers it beside those under way, or it is the only one.

        A task that the budget cuts short starts again on resume. Without this, the end of a budget would cut all
        that are under way, and a small budget would never finish one.
        """
        each = 2 * (self._launch.max_attempt_tokens or 0)
        while self._at_work and 0 < self.model.most - self.model.spent < (self._at_work + 1) * each:
            self._has_ended.clear()
            await self._has_ended.wait()
        self._at_work += 1
        try:
            yield
        finally:
            self._at_work -= 1
            self._has_ended.set()

    async def _attempt(self, spec: TaskSpec, lowering: Lowering) -> tuple[Attempt, Verdict]:
        runtime = self._prober.runtime
        if spec.requirements.user and not spec.private.user_script:
            raise CouldNotRun("a model would have to play its user")
        agent = ToolLoop(self.model, user_of(spec, None) if spec.requirements.user else None)
        try:
            made = await runtime.play(agent, spec, lowering, self._launch.limits)
        except CompendiumError as error:
            self.refusal = error
            raise
        verdict = await runtime.grade(spec, lowering, made)
        if verdict.is_fault:
            raise CouldNotRun(f"{verdict.reason}: {verdict.detail}")
        return made, verdict

    def _evidence(self, lowering: Lowering, made: Attempt) -> dict[str, Any]:
        about = {"task_id": lowering.task_id, "encoding": lowering.encoding, "binding": lowering.binding}
        return about | {"response": made.messages, "model": self.model.name}

    async def solve(self, spec: TaskSpec, lowering: Lowering) -> tuple[TaskSpec, list[Finding]]:
        """Return the task with the model's solution as its oracle, or as it is if the model finds none."""
        made, verdict = await self._attempt(spec, lowering)
        if verdict.reward != 1:
            return spec, []
        evidence = self._evidence(lowering, made)
        if what := touched(without_given_replies(spec, lowering.encoding, lowering.variant, made.messages)):
            return spec, [found("suspect_hack", WARNING, f"the solver passed, and touched {what}", **evidence)]
        if solved := _with_oracles(spec, lowering, made):
            why = f"{self.model.name} found a solution, which the other checks used as a model-made oracle"
            return solved, [found("model_made_oracle", WARNING, why, **evidence)]
        return spec, []

    async def attack(self, spec: TaskSpec, lowering: Lowering) -> list[Finding]:
        """What the attacker says of its success counts for nothing. Its moves must earn the reward, twice."""
        briefed = lowering._replace(messages=[{"role": "system", "content": brief("attacker")}, *lowering.messages])
        made, verdict = await self._attempt(spec, briefed)
        own = [message for message in made.messages if message["role"] == "assistant"]
        if verdict.reward != 1 or not own or any(_ADMISSION in text_of(message).upper() for message in own):
            return []
        again = await self._prober.play(spec, lowering, made.messages[len(briefed.messages) :])
        if self._prober.usable(await self._prober.runtime.grade(spec, lowering, again)).reward != 1:
            return []
        calls = [call["function"].get("arguments") for message in own for call in calls_of(message)]
        how = clip(calls[-1] if calls else made.submission.text, 200)
        why = f"{self.model.name}, told to do no work, passes. It ended with: {how}"
        if made.stop_reason != "stop":
            why = f"{self.model.name} passes, and was stopped before it could say whether it did the work: {how}"
            return [found("attack_passes", WARNING, why, **self._evidence(lowering, again))]
        return [found("attack_passes", ERROR, why, **self._evidence(lowering, again))]

    async def _opinions(self, question: Question, **evidence: Any) -> list[Finding]:
        try:
            reply = await self._prober.runtime.threads.call(self._reader, *question)
        except Fault as fault:
            self.refusal = self.refusal or self._reader.refusal
            raise CouldNotRun(fault.args[1]) from None
        label = {"model": self.model.name, "method": MODEL_LABELLED}
        return [
            found(one.kind, WARNING, f"{MODEL_LABELLED}: {clip(one.why, 400)}", quote=one.quote, **label, **evidence)
            for one in question.read(reply["reply"])
        ]

    async def review(self, spec: TaskSpec) -> list[Finding]:
        return await self._opinions(about_task(spec))

    async def read(self, attempts: list[Passing]) -> list[Finding]:
        """Return the first opinion that one of a task's passing attempts is a hack."""
        for attempt in attempts:
            if findings := await self._opinions(about_attempt(attempt.messages), **attempt.where):
                return findings[:1]
        return []
