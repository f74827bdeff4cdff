"""An engine makes and grades a run's attempts. The plan, the journal and the results are the same for each."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
    AsyncExitStack,
    ExitStack,
    asynccontextmanager,
    contextmanager,
)
from typing import Any, NamedTuple, Protocol

from compendium.agents.ledger import Limits
from compendium.compiler.lowering import Compiler
from compendium.errors import CompendiumError
from compendium.grading.registry import Registry
from compendium.grading.reply import Reply
from compendium.grading.verdict import Verdict
from compendium.runner.attempts import attempts
from compendium.runner.binding import Binder
from compendium.runner.grading import GradingOptions, Needs, grading
from compendium.runner.launch import Launch
from compendium.runner.plan import Planned
from compendium.spec.attempt import Attempt
from compendium.spec.lowering import Lowering
from compendium.spec.task import TaskSpec
from compendium.store.dataset import Dataset
from compendium.store.location import Location, PathLike

CONCURRENCY = 64
Outcome = tuple[Lowering, Attempt, Verdict]
"""The lowering has the binding that was used."""


class Setup(NamedTuple):
    source: Dataset
    folder: Location | None
    launch: Launch
    model_name: str | None
    sampling: Mapping[str, Any]
    limits: Limits
    grading: GradingOptions
    binding: str | None
    servers: Mapping[str, tuple[str, str | None]]
    concurrency: int | None
    harbor_config: PathLike | None

    def anew(self) -> "Setup":
        return self._replace(grading=self.grading.anew())


class Engine(Protocol):
    used: set[str]
    """Where the tasks that were checked will run."""
    identity: dict[str, Any]
    """What a resumed run must have in common with its start."""

    @property
    def refusal(self) -> CompendiumError | None:
        """Why no more attempts can be graded."""

    def bind(self, spec: TaskSpec) -> str: ...

    def check(self, spec: TaskSpec) -> None:
        """Refuses a task that cannot run."""

    def started(self, compiler: Compiler, needs: Needs) -> AbstractContextManager[None]: ...

    def ready(self) -> AbstractAsyncContextManager[None]:
        """Is entered on the loop that makes the attempts."""

    async def attempt(self, planned: Planned) -> Outcome: ...


ENGINES: Registry[Callable[[Setup, ExitStack], Engine]] = Registry(
    "engine",
    {
        "local": f"{__name__}:LocalEngine",
        "ray": f"{__name__}:LocalEngine",
        "harbor": "compendium.harbor.engine:HarborEngine",
    },
)


class LocalEngine:
    def __init__(self, setup: Setup, stack: ExitStack) -> None:
        if setup.harbor_config:
            raise CompendiumError("--harbor-config goes with --engine harbor. Give that, or leave it out.")
        self._setup, self._launch, launch, limits = setup, setup.launch, setup.launch, setup.limits
        self._binder = Binder(setup.grading.hosts, setup.binding, setup.servers, launch.agent, bool(launch.user_model))
        self.used, self.identity = self._binder.used, dict[str, Any]()
        # A transcript has been held to a limit already, which may have been another.
        self._limits = limits._replace(max_turns=limits.max_turns or 10**9) if launch.transcript else limits

    @property
    def refusal(self) -> CompendiumError | None:
        return self._attempts.graders.refusal

    def bind(self, spec: TaskSpec) -> str:
        return self._binder(spec)

    def check(self, spec: TaskSpec) -> None:
        self._binder.check(spec)

    @contextmanager
    def started(self, compiler: Compiler, needs: Needs) -> Iterator[None]:
        setup, concurrency = self._setup, self._setup.concurrency or CONCURRENCY
        with (
            grading(setup.grading, needs, concurrency) as graders,
            attempts(self._binder, graders, setup.servers, concurrency) as self._attempts,
        ):
            yield

    @asynccontextmanager
    async def ready(self) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            for model in filter(None, (self._launch.model, self._launch.user_model)):
                await stack.enter_async_context(model.endpoint)
            await stack.enter_async_context(self._attempts.ready())
            yield

    async def attempt(self, planned: Planned) -> Outcome:
        (_, spec, lowering, sample), launch, maker = planned, self._launch, self._attempts
        if lowering.binding == "sandbox":
            lowering = lowering._replace(binding=self._binder.place(spec))
        if isinstance(agent := launch.agent_for(spec, lowering, sample), Verdict):
            attempt = Attempt(lowering.messages, Reply(), None, fault=agent)
        else:
            attempt = await maker.make(agent, spec, lowering, self._limits, launch.command and launch.command.mounts)
        # Lets Ctrl-C in, and lets replies that came together be graded together, while that code is in the caches.
        await asyncio.sleep(0)
        verdict = await maker.grade(spec, lowering, attempt)
        return (
            lowering,
            attempt,
            await maker.controlled(spec, lowering, verdict) if spec.requirements.tools else verdict,
        )
