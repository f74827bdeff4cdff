"""Finds out what a dataset's verifiers need, provides it, and grades without holding up other attempts."""

from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from copy import copy
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from compendium.environments.machines import Hosts
from compendium.errors import CompendiumError
from compendium.grading.context import Services, WouldBlock
from compendium.grading.grader import Grader
from compendium.grading.libraries import why_missing
from compendium.grading.reply import Reply
from compendium.grading.sandbox import Sandbox
from compendium.grading.verdict import Verdict
from compendium.models.model import Model
from compendium.runner.binding import sandbox_named
from compendium.spec.private import Seed
from compendium.spec.task import TaskSpec
from compendium.store.dataset import Dataset
from compendium.store.location import Location

if TYPE_CHECKING:
    from compendium.models.judge import Judge

JUDGE_KEY_ENV = "JUDGE_API_KEY"
_AT_ONCE = Services(may_block=False)


@dataclass
class Needs:
    """Each service or library, and the first task that needs it."""

    services: dict[str, str] = field(default_factory=dict)
    libraries: dict[str, str] = field(default_factory=dict)
    packages: dict[str, str] = field(default_factory=dict)
    """The libraries that are needed inside the sandbox."""

    def add(self, spec: TaskSpec, encoding: str) -> None:
        for step in range(len(spec.steps)):
            found = spec.verifier_for(encoding, step).requirements()
            for names, table in zip(found, (self.services, self.libraries, self.packages), strict=True):
                for name in names:
                    table.setdefault(name, spec.id)

    def add_tools(self, spec: TaskSpec) -> None:
        """A task's own server is a program, and runs where submissions do."""
        for tools in spec.requirements.tools:
            if tools.served_by == "mcp" and "command" in spec.private.seeds.get(tools.name, Seed()).settings:
                self.services.setdefault("sandbox", spec.id)

    def require(self, judge: Model | None) -> None:
        for library, task in self.libraries.items():
            if problem := why_missing([library]):
                raise CompendiumError(f"Task {task!r} cannot be graded: {problem}")
        self.require_judge(judge)

    def require_judge(self, judge: Model | None) -> None:
        if "judge" in self.services and not judge:
            raise CompendiumError(
                f"Task {self.services['judge']!r} needs a judge. Give --judge-model NAME and --judge-base-url URL."
            )


@dataclass(frozen=True)
class GradingOptions:
    sandbox: str | None
    judge: Model | None
    hosts: Hosts

    @classmethod
    def of(
        cls,
        sandbox: str | None,
        image: str | None,
        judge: Model | None,
        binding: str | None,
        dataset: Dataset,
        *private: Location,
    ) -> "GradingOptions":
        """No sandbox sees the dataset or the `private` folders."""
        named, hidden = sandbox_named(binding), [folder.path for folder in (dataset.folder, *private)]
        return cls(sandbox or named, judge, Hosts(named or sandbox, image, hidden))

    def anew(self) -> "GradingOptions":
        """Hosts that have been closed do not open again."""
        return replace(self, hosts=copy(self.hosts))


class Grading:
    def __init__(self, services: Services, threads: ThreadPoolExecutor, judge: "Judge | None") -> None:
        self._services, self._threads, self._judge = services, threads, judge

    def at_once(self, grader: Grader, reply: Reply) -> Verdict | None:
        try:
            return grader.grade(reply, _AT_ONCE)
        except WouldBlock:
            return None

    def start(self, grader: Grader, reply: Reply) -> Verdict | Future[Verdict]:
        """Most verdicts take microseconds, and are given at once. One that has to wait does so on a thread."""
        return self.at_once(grader, reply) or self._threads.submit(grader.grade, reply, self._services)

    @property
    def sandbox(self) -> Sandbox | None:
        return self._services.executor.sandbox if self._services.executor else None

    @property
    def refusal(self) -> CompendiumError | None:
        """Why nothing more can be graded."""
        return self._judge.refusal if self._judge else None


@contextmanager
def grading(options: GradingOptions, needs: Needs, threads: int) -> Iterator[Grading]:
    """Refuses at once if something that `needs` names cannot be had."""
    needs.require(options.judge)
    with ExitStack() as stack:
        # The services close first, which frees the threads that wait for them.
        pool = ThreadPoolExecutor(threads)
        stack.callback(pool.shutdown, cancel_futures=True)
        stack.callback(options.hosts.close)
        executor = judge = None
        if "sandbox" in needs.services:
            from compendium.environments.sandboxes import open_sandbox

            executor = open_sandbox(options.sandbox, options.hosts.image, needs.packages, options.hosts.private)
            stack.callback(executor.close)
        if "judge" in needs.services and options.judge:
            from compendium.models.judge import Judge

            judge = Judge(options.judge)
            stack.callback(judge.close)
        yield Grading(Services(executor, judge, machines=options.hosts), pool, judge)
