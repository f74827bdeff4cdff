"""Grades a trial in Harbor's own process, with our runner's sandboxes and judge."""

import asyncio
import json
from contextlib import closing
from pathlib import Path
from typing import Any

from harbor.models.verifier.result import VerifierResult
from harbor.verifier.base import BaseVerifier
from harbor.verifier.verifier import RewardFileNotFoundError

from compendium.compiler.bindings import refuse
from compendium.environments.machines import Hosts
from compendium.errors import CompendiumError
from compendium.grading.bundle import grader_version
from compendium.grading.context import Fault
from compendium.grading.exported.verifier import record
from compendium.grading.reply import Reply
from compendium.grading.verdict import Status, Verdict, fault_of, infra_error
from compendium.harbor.environments import OnHost
from compendium.harbor.exported import (
    ATTEMPT,
    SUBMISSIONS,
    Exported,
    model_playing,
    require_exported,
    submitted,
    verdict_from,
)
from compendium.harbor.trials import REFUSED
from compendium.runner.attempts import attempts
from compendium.runner.binding import Binder
from compendium.runner.grading import GradingOptions, Needs, grading
from compendium.runner.loop import run_to_end
from compendium.spec.attempt import Attempt


class HostVerifier(BaseVerifier):  # type: ignore[misc]
    def __init__(self, *, sandbox: str | None = None, sandbox_image: str | None = None, **settings: Any) -> None:
        super().__init__(**settings)
        self._sandbox, self._image = sandbox, sandbox_image

    def _replies(self, task: Exported) -> tuple[Reply, ...]:
        paths = self.trial_paths
        folders = [*([paths.step_artifacts_dir(self.step_name)] if self.step_name else ()), paths.artifacts_dir]
        folder = next((folder for folder in folders if (folder / "manifest.json").exists()), folders[0])
        if isinstance(self.environment, OnHost) and not (folder / SUBMISSIONS).exists():
            raise Fault("no_submission", "the environment handed nothing over")
        return tuple(submitted(folder, task.spec, task.stored["about"]["encoding"], task.shape))

    def _grade(self, task: Exported) -> Verdict:
        left = Path(self.trial_paths.trial_dir, ATTEMPT)
        if left.exists() and (fault := json.loads(left.read_bytes())["fault"]):
            return verdict_from(fault)
        spec, lowering, replies, needs, found = (
            task.spec,
            task.lowering(),
            self._replies(task),
            Needs(),
            list[Verdict](),
        )
        needs.add(spec, lowering.encoding)
        needs.add_tools(spec)
        judge, servers = model_playing("judge"), task.servers()
        if "judge" in needs.services and not judge:
            raise CompendiumError("This task needs a judge. Set JUDGE_BASE_URL and JUDGE_MODEL.")
        hosts = Hosts(self._sandbox, self._image, [str(task.folder.parent), str(self.trial_paths.trial_dir.parent)])
        binder = Binder(hosts, None, servers, "oracle")
        with closing(hosts), grading(GradingOptions(self._sandbox, judge, hosts), needs, 4) as graders:
            refuse(spec, binder.ungradable(spec))

            async def work() -> None:
                try:
                    verdict = await maker.grade(spec, lowering, Attempt([], Reply(), submissions=replies))
                    found.append(await maker.controlled(spec, lowering._replace(binding=binder.place(spec)), verdict))
                finally:
                    await maker.worlds.browser.close()

            with attempts(binder, graders, servers, 1) as maker:
                run_to_end(work())
            if graders.refusal:
                raise graders.refusal
        return found[0]

    async def verify(self) -> VerifierResult:
        task = require_exported(Path(self.task.paths.task_dir), "HostVerifier")
        if self.step_name and self.step_name != self.task.config.steps[-1].name:
            return VerifierResult(rewards={"reward": 0})  # The last step's verdict is of them all.
        try:
            verdict = await asyncio.to_thread(self._grade, task)
        except CompendiumError as error:
            verdict = infra_error(REFUSED, str(error))
        except Exception as error:
            verdict = fault_of(error, "verifier_crashed")
        record(verdict, task.stored["about"] | {"grader_version": grader_version()}, self.trial_paths.verifier_dir)
        if verdict.status in (Status.INFRA_ERROR, Status.INVALID_TASK):
            raise RewardFileNotFoundError(f"{verdict.status}: {verdict.reason}: {verdict.detail}")
        return VerifierResult(rewards={"reward": verdict.reward or 0.0})
