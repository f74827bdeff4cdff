"""What runs show of a dataset's tasks: golds that strong attempts agree against, and passes that look like hacks."""

from collections.abc import Callable, Iterable, Sequence

from compendium.curation.audit.findings import Finding, not_checked
from compendium.curation.audit.helper import Helper
from compendium.curation.audit.prober import CouldNotRun
from compendium.curation.audit.suspects import Suspects
from compendium.curation.audit.transcripts import Transcripts
from compendium.curation.runs import open_runs
from compendium.errors import CompendiumError
from compendium.spec.task import TaskSpec
from compendium.store.dataset import Dataset
from compendium.store.location import PathLike
from compendium.workers.loop import in_parallel


class Hindsight:
    def __init__(
        self,
        given: Sequence[PathLike],
        checks: frozenset[str],
        helper: Helper | None,
        source: Dataset,
        specs: Callable[[], Iterable[TaskSpec]],
    ) -> None:
        runs = open_runs(given)
        self._helper = helper
        self._transcripts = Transcripts(runs if "transcripts" in checks else (), source, helper is not None)
        self._suspects = None
        try:
            self._suspects = Suspects(runs) if "golds" in checks else None
        except CompendiumError:
            if not self._transcripts.tasks:  # A weak model's passes are still worth reading.
                raise
        self._tasks = {(spec.id, spec.digest) for spec in specs()} if self._transcripts.tasks else set()
        is_seen = not self._tasks.isdisjoint(self._transcripts.tasks)
        if self._suspects and not is_seen:
            is_seen = any(self._suspects.has_seen((spec.id, spec.digest)) for spec in specs())
            if source.manifest["specs"] and not is_seen:
                raise CompendiumError(
                    f"The runs have no scored attempt at a task of {source.folder} as it now is. Run it."
                )

    async def ask_model(self, concurrency: int) -> None:
        """Have the model read the attempts that no rule flagged. Its replies are cached, so that this resumes."""
        left = ((task, attempts) for task, attempts in self._transcripts.others.items() if task in self._tasks)

        async def work() -> None:
            for task, attempts in left:
                assert self._helper
                try:
                    findings = await self._helper.read(attempts)
                except CouldNotRun as error:
                    findings = [not_checked("transcripts", str(error), lasts=False)]
                if self._helper.refusal:
                    raise self._helper.refusal
                if findings:
                    self._transcripts.flagged[task] = findings[0]

        await in_parallel(work, concurrency)

    def unseen(self, spec: TaskSpec) -> set[str]:
        """Return the checks for which the runs had nothing of this task, so that its seal does not name them."""
        task = spec.id, spec.digest
        seen = {
            "golds": self._suspects and self._suspects.has_seen(task),
            "transcripts": task in self._transcripts.tasks,
        }
        return {check for check, is_seen in seen.items() if not is_seen}

    def findings(self, spec: TaskSpec) -> list[Finding]:
        task = spec.id, spec.digest
        doubt = self._suspects.finding(task, spec.private.checks[-1].oracle) if self._suspects else None
        return list(filter(None, (doubt, self._transcripts.flagged.get(task))))
