"""The runtime: the one object through which every command and hook makes attempts and verdicts.

It owns the event loop, the pools of threads and sandboxes, the models, and what is known of each task's oracle. Each
sandbox and connection is opened when a task first needs it, and lasts until the runtime is closed.
"""

import asyncio
import atexit
import os
import time
import uuid
from collections.abc import Awaitable, Callable, Hashable, Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from functools import partial
from typing import Any, Self, TypeVar

from compendium.agents import scripted
from compendium.agents.episode import Agent, attempt
from compendium.agents.function import FunctionPolicy
from compendium.agents.limits import NO_TURN_LIMIT, Limits
from compendium.agents.loop import ToolLoop
from compendium.agents.users import user_of
from compendium.compiler.bindings import BINDINGS, server_variables
from compendium.environments.pool import SandboxPool
from compendium.environments.threads import Threads
from compendium.environments.world import LiveUse, World, Worlds
from compendium.errors import CompendiumError
from compendium.grading.context import Services
from compendium.grading.faults import Fault, InvalidTask, WouldBlock
from compendium.grading.grader import Grader
from compendium.grading.oracles import lifetime_of_control, new_controls, size_of_control
from compendium.grading.reply import Reply
from compendium.grading.sandbox.live import LiveMachine
from compendium.grading.steps import TaskGraders, grade_steps
from compendium.grading.verdict import Status, Verdict, invalid_task
from compendium.grading.verifiers.choice import LETTERS
from compendium.grading.verifiers.live import Live, live_state
from compendium.models.endpoint import endpoint_url
from compendium.models.judge import Judge
from compendium.models.likeliest import Likeliest
from compendium.runtime.binding import Binder, sandbox_named
from compendium.runtime.launch import Launch
from compendium.runtime.models import Models
from compendium.runtime.needs import Needs
from compendium.runtime.settings import FAULT_RETRIES, Settings
from compendium.runtime.transcripts import needs_environment
from compendium.spec import blobs
from compendium.spec.attempt import Attempt
from compendium.spec.lowering import Lowering
from compendium.spec.private import Seed
from compendium.spec.task import TaskSpec
from compendium.spec.variants import as_shown
from compendium.spec.workspaces import workspace_spec_of
from compendium.workers.loop import EventLoop, allow_open_files

T = TypeVar("T")
CONCURRENCY = 64
NO_ORACLE = invalid_task("no_oracle", "no solution is known, so the oracle agent has nothing to give")
SCRIPTED_LIMITS = Limits(max_turns=NO_TURN_LIMIT)
_FIRST_WAIT = 0.25
_LASTING_FAULTS = (
    "no_judge",
    "library_missing",
    "interrupted",
    "build_failed",
    "budget_spent",
    "judge_failed",
    "judge_unreadable",
)
"""Another try cannot mend these. The judge's endpoint has made its own retries."""


def graders_of(spec: TaskSpec, lowering: Lowering) -> TaskGraders:
    shown = as_shown(spec, lowering.variant) if lowering.variant else spec
    graders = [shown.grader(lowering.encoding, step) for step in range(len(spec.steps))]
    return TaskGraders(lowering.task_digest, graders, [check.min_reward for check in spec.private.checks], spec.success)


def _submissions(made: Attempt) -> Sequence[Reply]:
    return (made.submission,) if made.submissions is None else made.submissions


def _with_metrics(verdict: Verdict, made: Attempt) -> Verdict:
    return verdict._replace(metrics={**verdict.metrics, **made.metrics}) if made.metrics else verdict


class Runtime:
    """Its coroutines run on its own `loop`. Its other methods may be called from any thread.

    No sandbox sees the `private` folders. `binding` may name the sandbox for workspaces. `fault_retries` is how often
    a grading is tried again after a fault. `loop` is a running loop to use in place of a thread of its own.

    A runtime that is pickled comes out as one runtime for the whole of the other process, however often it is sent.
    """

    def __init__(
        self,
        settings: Settings,
        private: Iterable[str] = (),
        *,
        binding: str | None = None,
        concurrency: int = CONCURRENCY,
        fault_retries: int | None = None,
        keys: Mapping[str, str] | None = None,
        loop: asyncio.AbstractEventLoop | None = None,
    ) -> None:
        self.settings = settings
        self.concurrency = concurrency
        self._id = uuid.uuid4().hex
        self._binding = binding
        self._fault_retries = min(settings.retries, FAULT_RETRIES) if fault_retries is None else fault_retries
        self.models = Models(settings.retries, keys or {})
        self.judge_model = self.models.helper(
            "judge", settings.judge_model, settings.judge_base_url, settings.judge_api_key_env
        )
        self.servers = {name: self._address(name, url) for name, url in (settings.servers or {}).items()}
        """Each server's URL and key. A dataset cannot choose where this machine connects, or which key it sends."""
        passed = {name: value for name in settings.pass_env if (value := self.models.key_in(name))}
        self.sandboxes = SandboxPool(settings.sandbox, settings.sandbox_image, private, sandbox_named(binding), passed)

        allow_open_files(8 * concurrency + 256)
        self.loop = EventLoop(loop)
        # An attempt waits on a command, on each of its servers, and on their ends.
        self.threads = Threads(8 * concurrency + 8)
        self._grading_threads = Threads(concurrency)
        self.worlds = Worlds(self.sandboxes, self.threads, self.servers)
        self.on_close = AsyncExitStack()
        """What its users have opened on its loop. It is closed first."""
        self._judge = Judge(self.judge_model, self.loop) if self.judge_model else None
        self._controls = new_controls()
        self._playing: dict[Hashable, asyncio.Future[Verdict | None]] = {}
        self._commands: dict[tuple[object, ...], Any] = {}
        self._services = Services(
            executor_for=self.sandboxes.executor_for,
            judge=self._judge,
            fresh_machine=self.sandboxes.fresh,
            controls=self._controls,
            read_stored=blobs.read,
        )
        self._services_at_once = self._services._replace(may_block=False)
        self._is_closed = False

    def _address(self, name: str, url: str) -> tuple[str, str | None]:
        endpoint_url(url, "")
        return url, self.models.key_in(server_variables(name)[1]) or None

    # Checking

    def binder(self, launch: Launch | None = None, binding: str | None = None) -> Binder:
        """Return what gives tasks their environments, for this launch or else for a scripted agent."""
        agent, has_user_model = (launch.agent, bool(launch.user_model)) if launch else ("oracle", False)
        return Binder(self.sandboxes, binding or self._binding, self.servers, agent, has_user_model)

    def require(self, needs: Needs) -> None:
        """Raise `CompendiumError` if a library, a judge or a sandbox that `needs` names cannot be had."""
        needs.require_libraries()
        needs.require_judge(self._judge is not None)
        if "sandbox" in needs.services:
            try:
                self.sandboxes.executor_for(list(needs.packages), "network" in needs.services)
            except Fault as fault:
                raise CompendiumError(fault.args[1]) from None

    def check(self, spec: TaskSpec, lowering: Lowering, launch: Launch | None = None) -> None:
        """Raise `CompendiumError` if this lowering cannot be attempted and graded here."""
        if needs_environment(spec, lowering):
            is_cheapest = lowering.binding in ("none", "sandbox")
            self.binder(launch, None if is_cheapest else lowering.binding).check(spec)
        needs = Needs()
        needs.add(spec, lowering.encoding)
        needs.add_tools(spec)
        self.require(needs)

    async def try_tools(self, binder: Binder) -> None:
        """Start each set of tools that `binder` has met, so that a server that is down is one message."""
        for spec, tools in binder.take_untried_tools():
            seed = spec.private.seeds.get(tools.name) or Seed()
            try:
                async with self.worlds.toolset(tools, seed, "network" in spec.requirements.capabilities):
                    pass
            except (Fault, InvalidTask) as error:
                raise CompendiumError(f"Task {spec.id!r} cannot run: {error.args[1].rstrip('.')}.") from None

    @property
    def refusal(self) -> CompendiumError | None:
        """Why nothing more can be graded, such as a wrong key. The caller stores the attempts in hand, and stops."""
        return self._judge.refusal if self._judge else None

    def take_refusal(self) -> CompendiumError | None:
        """Return the refusal and forget it, for a caller that may go on once its cause is mended."""
        refusal = self.refusal
        if self._judge:
            self._judge.refusal = None
        return refusal

    # Attempting

    def command_of(self, launch: Launch) -> Any:
        """Return the launch's outside agent, with the paths that its sandbox is shown."""
        from compendium.agents.outside.command import read_command

        identity = launch.agent_command, tuple(launch.agent_mounts)
        if identity not in self._commands:
            private = self.sandboxes.private
            self._commands[identity] = read_command(launch.agent_command or "", launch.agent_mounts, private)
        return self._commands[identity]

    def agent_for(self, spec: TaskSpec, lowering: Lowering, launch: Launch) -> Agent | None:
        """Return a new agent of the launch. There is no oracle agent for a task with no known solution."""
        model = self.models.policy(launch)
        if launch.agent_command and not launch.generate:
            from compendium.agents.outside.command import CommandAgent

            return CommandAgent(self.command_of(launch), model)
        if model and launch.choice_logprobs and (choices := spec.steps[0].choices):
            return ToolLoop(Likeliest(model, LETTERS[: len(choices)]))
        if policy := FunctionPolicy(launch.function, self.threads) if launch.function else model:
            return ToolLoop(policy, user_of(spec, self.models.user(launch)) if spec.requirements.user else None)
        return ToolLoop(scripted.null(spec)) if launch.agent == "null" else _oracle_agent(spec, lowering)

    def placed(self, spec: TaskSpec, lowering: Lowering) -> Lowering:
        """Return the lowering with the name of the sandbox that holds it in place of the binding `sandbox`."""
        if lowering.binding != "sandbox":
            return lowering
        return lowering._replace(binding=self.sandboxes.place_of(workspace_spec_of(spec.public())))

    async def attempt(self, spec: TaskSpec, lowering: Lowering, launch: Launch) -> Attempt:
        """Have the launch's agent attempt a lowering that has been `placed`."""
        agent = self.agent_for(spec, lowering, launch)
        if agent is None:
            return Attempt(lowering.messages, Reply(), None, fault=NO_ORACLE)
        mounts = self.command_of(launch).mounts if launch.agent_command else None
        return await self.play(agent, spec, lowering, launch.limits, mounts, launch.agent not in ("oracle", "null"))

    def open(
        self,
        spec: TaskSpec,
        lowering: Lowering,
        mounts: Sequence[str] | None = None,
        has_servers: bool = True,
        show: Callable[[bytes], None] | None = None,
        tests_again: bool = False,
    ) -> AbstractAsyncContextManager[World]:
        """Open the world of a lowering that has been `placed`. `show` is given what a live workspace's tests print."""

        def examine(step: int, machine: LiveMachine) -> dict[str, Any]:
            goes_on = tests_again or step < len(spec.steps) - 1
            grader = spec.grader(lowering.encoding, step)
            if grader.verifier != "live":  # Its private part is withheld.
                return live_state(grader.grade(Reply(state="{}")), {})
            context = grader.context(self._services._replace(show=show))
            return live_state(*Live(**grader.settings).tested(machine, context, goes_on))

        live = LiveUse(examine, has_servers) if spec.live else None
        return self.worlds.open(spec.public(), spec.private.seeds, lowering, mounts, live=live)

    async def play(
        self,
        agent: Agent,
        spec: TaskSpec,
        lowering: Lowering,
        limits: Limits = SCRIPTED_LIMITS,
        mounts: tuple[str, ...] | None = None,
        has_servers: bool = True,
        show: Callable[[bytes], None] | None = None,
    ) -> Attempt:
        """Have this agent attempt a lowering that has been `placed`."""
        if not needs_environment(spec, lowering):
            return await attempt(agent, lowering, World(spec.public(), lowering), limits)
        opening = self.open(spec, lowering, mounts, has_servers, show)
        return await attempt(agent, lowering, opening, limits, spec.solution_commands())

    # Grading

    def grade_at_once(self, spec: TaskSpec, graders: TaskGraders, made: Attempt) -> Verdict | None:
        """Return the verdict, or None if it needs `grade`. Most take microseconds, and need no thread or loop."""
        if made.fault:
            return made.fault
        if spec.requirements.tools:
            return None
        try:
            verdict = grade_steps(graders, _submissions(made), self._services_at_once)
        except WouldBlock:
            return None
        return None if verdict.status is Status.INFRA_ERROR else _with_metrics(verdict, made)

    async def grade(self, spec: TaskSpec, lowering: Lowering, made: Attempt) -> Verdict:
        """Return the verdict of an attempt. It is `invalid_task` if the task's known solution fails."""
        graders = graders_of(spec, lowering)
        if verdict := self.grade_at_once(spec, graders, made):
            return verdict

        async def graded() -> Verdict:
            control = await self._tools_control(spec, lowering, graders) if spec.requirements.tools else None
            return await self._grading_threads.call(grade_steps, graders, _submissions(made), self._services, control)

        return _with_metrics(await self.retried(graded, lambda verdict: verdict), made)

    async def grade_step(self, grader: Grader, reply: Reply, show: Callable[[bytes], None] | None = None) -> Verdict:
        """Return the verdict of one step with no oracle check, for callers that examine the oracle themselves."""
        try:
            verdict = grader.grade(reply, self._services_at_once)
            if verdict.status is not Status.INFRA_ERROR:
                return verdict
        except WouldBlock:
            pass
        graded = partial(self._grading_threads.call, grader.grade, reply, self._services._replace(show=show))
        return await self.retried(graded, lambda verdict: verdict, first_wait=0)

    async def retried(
        self,
        make: Callable[[], Awaitable[T]],
        verdict_of: Callable[[T], Verdict | None],
        first_wait: float = _FIRST_WAIT,
    ) -> T:
        """Return what `make` gives, and try again while that is a fault of the infrastructure that may pass."""
        made = await make()
        for tried in range(self._fault_retries):
            verdict = verdict_of(made)
            if verdict is None or verdict.status is not Status.INFRA_ERROR or verdict.reason in _LASTING_FAULTS:
                break
            await asyncio.sleep(first_wait * 2 ** min(tried, 7))
            made = await make()
        return made

    async def _tools_control(self, spec: TaskSpec, lowering: Lowering, graders: TaskGraders) -> Verdict | None:
        """Return the verdict of the known solution's calls. The attempts at one task share one play of them."""
        key = graders.digest, "tools"
        control: Verdict | None = self._controls.get(key)
        if control is not None:
            return control
        if key not in self._playing:
            self._playing[key] = asyncio.ensure_future(self._play_oracle(spec, lowering, graders))
            self._playing[key].add_done_callback(lambda _: self._playing.pop(key))
        start = time.monotonic()
        control = await asyncio.shield(self._playing[key])
        if control is not None and (size := size_of_control(control)) is not None:
            self._controls.put(key, control, size, lifetime_of_control(control, time.monotonic() - start))
        return control

    async def _play_oracle(self, spec: TaskSpec, lowering: Lowering, graders: TaskGraders) -> Verdict | None:
        agent = _oracle_agent(spec, lowering)
        if agent is None:
            return None
        if lowering.binding not in BINDINGS:  # A stored attempt names a sandbox that this machine may not have.
            lowering = lowering._replace(binding="sandbox")
        try:
            await self.threads.call(self.check, spec, lowering)
        except CompendiumError:  # A stored state can be graded again without the server that it came from.
            return None
        made = await self.play(agent, spec, self.placed(spec, lowering))
        return made.fault or await self._grading_threads.call(grade_steps, graders, _submissions(made), self._services)

    # Its life

    async def close_on_loop(self) -> None:
        """Close what lives on the loop, and end every sandbox. That frees the threads that wait for them."""
        await self.on_close.aclose()
        for playing in list(self._playing.values()):
            playing.cancel()
        await asyncio.gather(*self._playing.values(), return_exceptions=True)
        if self._judge:
            await self._judge.close()
        await self.models.close()
        await self.worlds.browser.close()
        self.sandboxes.close()

    def close(self) -> None:
        if self._is_closed:
            return
        self._is_closed = True
        try:
            self.loop.cancel_submitted()
            self.loop.run(self.close_on_loop())
        finally:
            self.sandboxes.close()
            self._grading_threads.shutdown(cancel_futures=True)
            self.threads.shutdown()
            self.loop.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        keywords = {"binding": self._binding, "concurrency": self.concurrency, "keys": self.models.keys}
        return _in_this_process, (self._id, self.settings, self.sandboxes.private, keywords)


def _oracle_agent(spec: TaskSpec, lowering: Lowering) -> Agent | None:
    messages = scripted.oracle_messages(as_shown(spec, lowering.variant), lowering.encoding)
    return ToolLoop(scripted.Script(messages)) if messages else None


_workers_runtimes: dict[tuple[int, str], Runtime] = {}


def _in_this_process(id: str, settings: Settings, private: Sequence[str], keywords: Mapping[str, Any]) -> Runtime:
    """Return a worker's copy of a command's runtime. A worker serves one command at a time, so it keeps one."""
    key = os.getpid(), id
    if key not in _workers_runtimes:
        for (process, _), earlier in _workers_runtimes.items():
            if process == os.getpid():
                atexit.unregister(earlier.close)
                earlier.close()
        _workers_runtimes.clear()
        _workers_runtimes[key] = Runtime(settings, private, **keywords)
        atexit.register(_workers_runtimes[key].close)
    return _workers_runtimes[key]
