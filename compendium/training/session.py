"""What a `Rewards` has open in one process: its runtime, its tasks and its archive."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Hashable, Sequence
from concurrent.futures import Future
from functools import partial
from typing import Any, TypeVar
from weakref import WeakSet

from compendium.agents.episode import Agent
from compendium.environments.threads import Threads
from compendium.errors import CompendiumError, clip
from compendium.grading.reply import Reply
from compendium.grading.verdict import Verdict, infra_error
from compendium.models.failures import EndpointDown
from compendium.runtime.launch import Launch
from compendium.runtime.needs import Needs
from compendium.runtime.runtime import SCRIPTED_LIMITS, Runtime
from compendium.runtime.settings import Settings
from compendium.runtime.transcripts import Transcript, agent_replaying, attempt_in
from compendium.spec.attempt import Attempt
from compendium.store.location import Location, PathLike
from compendium.training.admission import BatchRefused, note_broken_tasks, of_broken_tasks, refuses_batch
from compendium.training.archive import Archive, Scored
from compendium.training.metric_names import MetricNames
from compendium.training.shaping import Shaped, Shaping
from compendium.training.tasks import Task, Tasks

T = TypeVar("T")
_NOT_THE_MODELS = infra_error("endpoint_failed", "its finish reason is not one of the model's doing")


def unscored(task: Task, fault: Verdict, attempt: Attempt | None = None) -> Scored:
    """Return the record of an attempt that was not made, or not graded."""
    attempt = attempt or Attempt(task.lowering.messages, Reply(), "error", fault=fault)
    return Scored(task.spec, task.lowering, attempt, fault)


class Session:
    def __init__(
        self,
        datasets: Sequence[PathLike],
        archive: PathLike | None,
        settings: Settings,
        shaping: Shaping,
        concurrency: int,
        retries: int,
    ) -> None:
        self._shaping = shaping
        self._no_parts = shaping.no_parts()
        self.tasks = Tasks(datasets)
        self._metric_names = MetricNames(shaping.metric_weights or (), self.tasks.datasets)
        for dataset in self.tasks.datasets:  # What an export is known to need is asked for before training starts.
            needs = Needs(**(dataset.export or {}).get("needs", {}))
            needs.require_libraries()
            needs.require_judge(bool(settings.judge_model or settings.judge_base_url))
        folder = Location.of(archive) if archive else None
        self._archive = Archive(folder, self.tasks.datasets[0]) if folder else None
        private = [place.path for place in (folder, *(dataset.folder for dataset in self.tasks.datasets)) if place]
        self.runtime = Runtime(settings, private, concurrency=concurrency, fault_retries=retries)
        self.callers = Threads(2 * concurrency)
        """These wait for whole batches, so they must not take the threads that a batch needs."""
        self.users: WeakSet[object] = WeakSet()
        """The copies of a `Rewards` that have it open."""
        self.broken_tasks: Counter[str] = Counter()
        self._slots = asyncio.Semaphore(concurrency)
        self._opened: dict[Hashable, asyncio.Future[Any]] = {}

    def opened(self, key: Hashable, opener: Callable[[], Awaitable[T]]) -> Awaitable[T]:
        """Return what `opener` gave the first time that it worked. It is for the runtime's loop."""
        known = self._opened.get(key)
        if known is None or (known.done() and known.exception()):
            known = self._opened[key] = asyncio.ensure_future(opener())
        return asyncio.shield(known)

    async def retried(self, make: Callable[[], Awaitable[Scored]]) -> Scored:
        """Make an attempt in its turn, and again while it meets a fault. The runtime itself retries its grading."""

        tries = 0

        async def in_turn() -> Scored:
            nonlocal tries
            tries += 1
            async with self._slots:
                return await make()

        scored = await self.runtime.retried(in_turn, lambda scored: scored.attempt.fault)
        return scored._replace(attempt=scored.attempt._replace(retries=scored.attempt.retries + tries - 1))

    async def attempt(self, task: Task, agent: Agent, launch: Launch | None = None) -> Scored:
        """Have an agent attempt a task, and grade that. Without a launch, the agent replays a transcript."""
        runtime, spec = self.runtime, task.spec
        try:
            await runtime.threads.call(runtime.check, spec, task.lowering, launch)
        except CompendiumError as error:
            return unscored(task, infra_error("not_available", str(error)))
        lowering = runtime.placed(spec, task.lowering)
        made = await runtime.play(agent, spec, lowering, launch.limits if launch else SCRIPTED_LIMITS)
        return Scored(spec, lowering, made, await runtime.grade(spec, lowering, made))

    async def _graded(self, task: Task, made: Attempt) -> Scored:
        return Scored(task.spec, task.lowering, made, await self.runtime.grade(task.spec, task.lowering, made))

    def _start(self, key: str, reply: Transcript, stop: str | None) -> Scored | Callable[[], Awaitable[Scored]]:
        """Grade a reply in the caller's thread if that takes microseconds, and else return how to on the loop."""
        if not isinstance(key, str):
            raise CompendiumError(f"{clip(repr(key))} is not the key of a lowering. Give the export's own rows.")
        if not (isinstance(reply, str) or (isinstance(reply, list) and all(isinstance(one, dict) for one in reply))):
            raise CompendiumError(f"The reply to {key} is {clip(repr(reply))}. Give text, or a list of chat messages.")
        task = self.tasks.find(key)
        _, spec, lowering, graders = task
        if stop == "error":
            return unscored(task, _NOT_THE_MODELS)
        try:
            if graders is None:
                agent_replaying(spec, lowering, reply)  # A reply of the wrong shape is refused before any is graded.
                return lambda: self.attempt(task, agent_replaying(spec, lowering, reply))
            made = attempt_in(spec, lowering, reply)
        except ValueError as error:
            raise CompendiumError(f"The reply to {key}: {error}.") from None
        if stop:
            made = made._replace(stop_reason=stop)
        verdict = self.runtime.grade_at_once(spec, graders, made)
        return Scored(spec, lowering, made, verdict) if verdict else partial(self._graded, task, made)

    def grade(
        self,
        keys: Sequence[str],
        replies: Sequence[Transcript],
        stops: Sequence[str | None],
        lengths: Sequence[int] | None,
    ) -> list[Shaped]:
        started = list(map(self._start, keys, replies, stops))
        waiting = [one if isinstance(one, Scored) else self.runtime.loop.submit(self.retried(one)) for one in started]
        try:
            batch = [one.result() if isinstance(one, Future) else one for one in waiting]
        except BaseException:
            for one in waiting:
                if isinstance(one, Future):
                    one.cancel()
            raise
        for at, length in enumerate(lengths or ()):
            attempt = batch[at].attempt._replace(completion_tokens=length, stop_reason=stops[at])
            batch[at] = batch[at]._replace(attempt=attempt)
        return self.record(keys, batch)

    def _shaped(self, scored: Scored, is_of_broken_task: bool) -> Shaped:
        """Nothing is added to a broken task's samples, as any difference between them would be a signal."""
        spec, _, attempt, verdict, *_ = scored
        if is_of_broken_task or verdict.is_fault:
            return Shaped(None if refuses_batch(verdict) else 0.0, verdict, self._no_parts)
        if len(self._no_parts) == 1:
            return Shaped(verdict.reward or 0.0, verdict, {"verdict": verdict.reward or 0.0})
        parts = self._shaping.parts(spec, attempt, verdict)
        return Shaped(sum(parts.values()), verdict, parts)

    def record(self, keys: Sequence[str], batch: Sequence[Scored]) -> list[Shaped]:
        """Shape and archive a batch. Raises `BatchRefused` for a fault that every batch would meet."""
        verdicts = [scored.verdict for scored in batch]
        shaped = list(map(self._shaped, batch, of_broken_tasks(keys, verdicts)))
        self._metric_names.note(verdicts)
        if self._archive:
            pairs = zip(batch, shaped, strict=True)
            self._archive.add([scored._replace(training_reward=one.reward, parts=one.parts) for scored, one in pairs])
        if any(verdict.is_fault for verdict in verdicts):
            refusal = self.runtime.take_refusal()
            judge = self.runtime.judge_model
            is_outage = isinstance(refusal, EndpointDown) and judge and judge.endpoint.health.worked
            if refusal and not is_outage:
                raise BatchRefused(f"The batch is refused. {refusal}") from refusal
            note_broken_tasks(keys, verdicts, self.broken_tasks)
        return shaped

    def close(self) -> None:
        self.runtime.close()
        self.callers.shutdown()
