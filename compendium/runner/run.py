"""`compendium run`: an agent attempts every lowering, and each attempt becomes one row of results."""

import asyncio
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, ExitStack, closing
from dataclasses import asdict, dataclass
from typing import Any, Literal

from compendium.agents.ledger import Limits
from compendium.compiler.lowering import Compiler
from compendium.errors import CompendiumError, require_positive
from compendium.grading.reply import Reply
from compendium.grading.verdict import Verdict
from compendium.models.model import helper_model, model_at
from compendium.progress import progress_bar
from compendium.runner.attempts import Attempts, attempts
from compendium.runner.binding import Binder, read_servers
from compendium.runner.grading import JUDGE_KEY_ENV, GradingOptions, Needs, grading
from compendium.runner.groups import add_group_rewards
from compendium.runner.groups import group_reward as group_rule
from compendium.runner.launch import Launch, agent_name, sampling_of
from compendium.runner.loop import allow_open_files, in_parallel, run_to_end
from compendium.runner.plan import Plan, Planned
from compendium.runner.regrade import transcripts_in
from compendium.runner.resume import recover, run_folder
from compendium.runner.tally import Tally
from compendium.spec.attempt import Attempt
from compendium.store.dataset import Dataset
from compendium.store.journal import Journal
from compendium.store.location import Location, PathLike
from compendium.store.manifest import Manifest, write_manifest
from compendium.store.results import result_row

DEFAULT_KEY_ENV = "OPENAI_API_KEY"


def run(
    dataset: PathLike,
    output: PathLike,
    *,
    model: str | None = None,
    base_url: str | None = None,
    api: Literal["chat", "responses", "anthropic"] = "chat",
    agent: Literal["chat", "command", "oracle", "null", "replay"] | None = None,
    agent_command: str | None = None,
    agent_mounts: Sequence[PathLike] = (),
    transcripts: PathLike | None = None,
    encoding: str | Sequence[str] | None = None,
    binding: str | None = None,
    samples: int = 1,
    limit: int | None = None,
    concurrency: int = 64,
    temperature: float | None = None,
    top_p: float | None = None,
    max_tokens: int | None = None,
    reasoning_effort: str | None = None,
    extra_body: Mapping[str, Any] | None = None,
    api_key_env: str | None = None,
    timeout: float = 600,
    retries: int = 7,
    max_turns: int | None = None,
    max_attempt_tokens: int | None = None,
    max_seconds: float | None = None,
    max_tool_output: int = 1_000_000,
    result_chars: int = 16_000,
    command_seconds: float = 120,
    words: PathLike | None = None,
    sandbox: str | None = None,
    sandbox_image: str | None = None,
    servers: Mapping[str, str] | None = None,
    judge_model: str | None = None,
    judge_base_url: str | None = None,
    judge_api_key_env: str = JUDGE_KEY_ENV,
    user_model: str | None = None,
    user_base_url: str | None = None,
    user_api_key_env: str = "USER_API_KEY",
    group_reward: str | None = None,
    engine: Literal["local"] = "local",
    progress: bool = False,
) -> dict[str, Any]:
    """Attempt each lowering of a dataset or export `samples` times, write the results, and return their summary.

    `limit` counts tasks. Calling it again with the same `output` resumes the run and retries its `infra_error` rows.
    """
    limits = Limits(max_turns, max_attempt_tokens, max_seconds, max_tool_output, result_chars, command_seconds)
    require_positive(samples=samples, limit=limit, concurrency=concurrency, max_tokens=max_tokens, timeout=timeout)
    require_positive(**limits._asdict())
    if engine != "local" or retries < 0:
        raise CompendiumError("--engine must be local." if engine != "local" else "--retries must be 0 or more.")
    sampling = sampling_of(
        api, reasoning_effort, extra_body, temperature=temperature, top_p=top_p, max_tokens=max_tokens
    )
    name = agent_name(agent, bool(model and base_url), bool(model or base_url or sampling), agent_command, transcripts)
    policy, usual_key = None, "ANTHROPIC_API_KEY" if api == "anthropic" else DEFAULT_KEY_ENV
    if model and base_url:
        key = api_key_env or usual_key
        policy = model_at(model, base_url, key, key != usual_key, sampling, timeout=timeout, retries=retries, api=api)
    user = helper_model("user", user_model, user_base_url, user_api_key_env, retries)
    judge = helper_model("judge", judge_model, judge_base_url, judge_api_key_env, retries)
    source, folder, tally, rule = Dataset.open(dataset), Location.of(output), Tally(), group_rule(group_reward)
    binding = binding or (source.export or {}).get("binding")
    options, addresses = (
        GradingOptions.of(sandbox, sandbox_image, judge, binding, source, folder),
        read_servers(servers),
    )

    with ExitStack() as stack:
        binder = Binder(stack.enter_context(closing(options.hosts)), binding, addresses, name, bool(user))
        command = stored = None
        if agent_mounts and not agent_command:
            raise CompendiumError("--agent-mount is for an outside agent. Give --agent-command, or leave it out.")
        if agent_command:
            from compendium.agents.outside.command import read_command

            command = read_command(agent_command, agent_mounts, options.hosts.private)
        if transcripts:
            stored = stack.enter_context(transcripts_in(source, Location.of(transcripts), encoding))
            encoding, samples, limit = encoding or stored.encodings, max(samples, stored.samples), limit or stored.tasks
        plan = Plan(source, Compiler.for_dataset(source, encoding, words, binder), samples, limit, binder.check)
        # URLs, the concurrency and the retries may change on a resume: they do not change what is measured.
        launch: dict[str, Any] = {"agent": name, "model": model, "api": api, "sampling": sampling, "samples": samples}
        launch |= {"limit": limit, "encodings": plan.compiler.encodings, "words": plan.compiler.words.table}
        launch |= {"sandbox": sandbox, "sandbox_image": sandbox_image, "transcripts": stored and stored.hash}
        launch |= {"binding": binding, "command": command and command.hash(), "user": user_model, **limits._asdict()}
        identity = {
            "dataset": source.identity() | {"files": source.fingerprint()},
            "launch": launch,
            "judge": judge_model,
        }
        manifest = stack.enter_context(run_folder(folder, identity))
        _survey(manifest, plan, binder, folder)
        if policy:
            manifest["endpoints"] = list(dict.fromkeys([*manifest.get("endpoints", ()), policy.endpoint.label]))
        graders = stack.enter_context(grading(options, Needs(**manifest["needs"]), concurrency))
        journal = Journal(folder, manifest["run_id"])
        done = recover(folder, manifest, journal, tally)
        kept = done.count(1)
        with progress_bar(progress, "attempts", len(done), kept, tally) as bar, closing(journal):
            allow_open_files(8 * concurrency + 256)
            with attempts(binder, graders, addresses, concurrency) as maker:
                who = Launch(name, policy, user, command, stored.find if stored else None)
                worker = _Worker(plan.remaining(done), who, limits, maker, journal, tally, bar)
                if kept < len(done):
                    run_to_end(worker.run_all(min(concurrency, len(done) - kept)))
        if graders.refusal:
            raise graders.refusal
        if rule or manifest.get("group_reward"):
            add_group_rewards(folder, rule)
        write_manifest(folder, manifest | {"finished": True, "group_reward": group_reward, "summary": tally.summary()})
    summary = {"resumed": kept, "skipped": manifest["skipped"], "bindings": manifest["bindings"]}
    return {"run": str(folder), **tally.summary(), **summary}


def _survey(manifest: Manifest, plan: Plan, binder: Binder, folder: Location) -> None:
    """What environments there are can change between two starts, so a run that has any is looked over each time."""
    if "planned" in manifest and not manifest["bindings"]:
        return
    manifest["planned"], manifest["skipped"], needs = plan.survey()
    before, now = manifest.get("bindings"), sorted(binder.used)
    if before is not None and ("simulator" in before) != ("simulator" in now):
        raise CompendiumError(
            f"{folder} cannot be resumed: it ran in {', '.join(before)}, and would now run in {', '.join(now)}. "
            "Restore the sandbox that it had, or give -o another folder."
        )
    manifest["needs"], manifest["bindings"] = asdict(needs), now


@dataclass(frozen=True)
class _Worker:
    """All workers draw from one plan, so a slow attempt holds up no other."""

    plan: Iterator[Planned]
    launch: Launch
    limits: Limits
    attempts: Attempts
    journal: Journal
    tally: Tally
    bar: Any

    async def run_all(self, count: int) -> None:
        async with AsyncExitStack() as stack:
            for model in filter(None, (self.launch.model, self.launch.user_model)):
                await stack.enter_async_context(model.endpoint)
            await stack.enter_async_context(self.attempts.ready())
            await in_parallel(self._work, count)

    async def _work(self) -> None:
        launch, mounts = self.launch, self.launch.command and self.launch.command.mounts
        # A transcript has been held to a limit already, which may have been another.
        limits = self.limits._replace(max_turns=self.limits.max_turns or 10**9) if launch.transcript else self.limits
        for position, spec, lowering, sample in self.plan:
            if lowering.binding == "sandbox":
                lowering = lowering._replace(binding=self.attempts.binder.place(spec))
            if isinstance(agent := launch.agent_for(spec, lowering, sample), Verdict):
                attempt = Attempt(lowering.messages, Reply(), None, fault=agent)
            else:
                attempt = await self.attempts.make(agent, spec, lowering, limits, mounts)
            if not launch.model:
                await asyncio.sleep(0)  # Lets Ctrl-C in.
            verdict = await self.attempts.grade(spec, lowering, attempt)
            if spec.requirements.tools and verdict.reward == 0:
                verdict = await self.attempts.controlled(spec, lowering, verdict)
            self.journal.append(result_row(position, lowering, spec.source.row, sample, attempt, verdict))
            self.tally.add(verdict.status, verdict.reward, attempt.stop_reason, verdict.detail)
            self.bar.update()
            if self.attempts.graders.refusal:
                return
