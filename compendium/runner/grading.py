"""Finds out what a dataset's verifiers need, provides it, and grades without holding up other attempts."""

from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from compendium.errors import CompendiumError
from compendium.grading.context import Services, WouldBlock
from compendium.grading.grader import Grader
from compendium.grading.libraries import why_missing
from compendium.grading.reply import Reply
from compendium.grading.verdict import Verdict
from compendium.models.chat import ChatModel, chat_model
from compendium.spec.task import TaskSpec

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
        found = spec.verifier_for(encoding).requirements()
        for names, table in zip(found, (self.services, self.libraries, self.packages), strict=True):
            for name in names:
                table.setdefault(name, spec.id)


@dataclass(frozen=True)
class GradingOptions:
    sandbox: str | None
    sandbox_image: str | None
    judge: ChatModel | None

    @classmethod
    def of(
        cls,
        sandbox: str | None,
        image: str | None,
        judge_model: str | None,
        url: str | None,
        key_env: str,
        retries: int = 7,
    ) -> "GradingOptions":
        if bool(judge_model) != bool(url):
            raise CompendiumError("--judge-model and --judge-base-url go together. Give both.")
        judge = None
        if judge_model and url:
            judge = chat_model(judge_model, url, key_env, key_env != JUDGE_KEY_ENV, {}, timeout=600, retries=retries)
        return cls(sandbox, image, judge)


class Grading:
    def __init__(self, services: Services, threads: ThreadPoolExecutor, judge: "Judge | None") -> None:
        self._services, self._threads, self._judge = services, threads, judge

    def start(self, grader: Grader, reply: Reply) -> Verdict | Future[Verdict]:
        """Most verdicts take microseconds, and are given at once. One that has to wait does so on a thread."""
        with suppress(WouldBlock):
            return grader.grade(reply, _AT_ONCE)
        return self._threads.submit(grader.grade, reply, self._services)

    @property
    def refusal(self) -> CompendiumError | None:
        """Why nothing more can be graded."""
        return self._judge.refusal if self._judge else None


@contextmanager
def grading(options: GradingOptions, needs: Needs, threads: int, private: Iterable[str]) -> Iterator[Grading]:
    """Refuses at once if something that `needs` names cannot be had. No sandbox sees the `private` folders."""
    for library, task in needs.libraries.items():
        if problem := why_missing([library]):
            raise CompendiumError(f"Task {task!r} cannot be graded: {problem}")
    if "judge" in needs.services and not options.judge:
        raise CompendiumError(
            f"Task {needs.services['judge']!r} needs a judge. Give --judge-model NAME and --judge-base-url URL."
        )
    with ExitStack() as stack:
        # The services close first, which frees the threads that wait for them.
        pool = ThreadPoolExecutor(threads)
        stack.callback(pool.shutdown, cancel_futures=True)
        executor = judge = None
        if "sandbox" in needs.services:
            from compendium.environments.sandboxes import open_sandbox

            executor = open_sandbox(options.sandbox, options.sandbox_image, needs.packages, private)
            stack.callback(executor.close)
        if "judge" in needs.services and options.judge:
            from compendium.models.judge import Judge

            judge = Judge(options.judge)
            stack.callback(judge.close)
        yield Grading(Services(executor, judge), pool, judge)
