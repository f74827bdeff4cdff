"""`compendium run`: an agent attempts every lowering, and each attempt becomes one row of results."""

import asyncio
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, nullcontext
from dataclasses import asdict, dataclass
from typing import Any, Literal

import orjson

from compendium.agents.chat import chat
from compendium.agents.scripted import giving
from compendium.compiler.lowering import Compiler, oracle_reply
from compendium.errors import CompendiumError, require_positive
from compendium.grading.reply import Reply
from compendium.grading.verdict import Verdict, invalid_task
from compendium.models.chat import ChatModel, chat_model
from compendium.progress import progress_bar
from compendium.runner.grading import JUDGE_KEY_ENV, Grading, GradingOptions, Needs, grading
from compendium.runner.loop import allow_open_files, in_parallel, run_to_end
from compendium.runner.plan import Plan, Planned
from compendium.runner.resume import recover, run_folder
from compendium.runner.tally import Tally
from compendium.spec.attempt import Attempt
from compendium.store.dataset import Dataset
from compendium.store.journal import Journal
from compendium.store.location import Location, PathLike
from compendium.store.manifest import write_manifest
from compendium.store.results import result_row

DEFAULT_KEY_ENV = "OPENAI_API_KEY"
_NO_ORACLE = invalid_task("no_oracle", "no solution is known, so the oracle agent has nothing to give")


def run(
    dataset: PathLike,
    output: PathLike,
    *,
    model: str | None = None,
    base_url: str | None = None,
    agent: Literal["chat", "oracle", "null"] = "chat",
    encoding: str | Sequence[str] | None = None,
    samples: int = 1,
    limit: int | None = None,
    concurrency: int = 64,
    temperature: float | None = None,
    top_p: float | None = None,
    max_tokens: int | None = None,
    extra_body: Mapping[str, Any] | None = None,
    api_key_env: str = DEFAULT_KEY_ENV,
    timeout: float = 600,
    retries: int = 7,
    words: PathLike | None = None,
    sandbox: str | None = None,
    sandbox_image: str | None = None,
    judge_model: str | None = None,
    judge_base_url: str | None = None,
    judge_api_key_env: str = JUDGE_KEY_ENV,
    engine: Literal["local"] = "local",
    progress: bool = False,
) -> dict[str, Any]:
    """Attempt each lowering of a dataset or export `samples` times, write the results, and return their summary.

    `limit` counts tasks. Calling it again with the same `output` resumes the run and retries its `infra_error` rows.
    """
    require_positive(samples=samples, limit=limit, concurrency=concurrency, max_tokens=max_tokens, timeout=timeout)
    if engine != "local" or retries < 0:
        raise CompendiumError("--engine must be local." if engine != "local" else "--retries must be 0 or more.")
    if agent not in ("chat", "oracle", "null"):
        raise CompendiumError(f"There is no agent {agent!r}. Give chat, oracle or null.")
    sampling = _sampling(extra_body, temperature=temperature, top_p=top_p, max_tokens=max_tokens)
    policy = None
    if agent == "chat" and model and base_url:
        needs_key = api_key_env != DEFAULT_KEY_ENV
        policy = chat_model(model, base_url, api_key_env, needs_key, sampling, timeout=timeout, retries=retries)
    elif agent == "chat" or model or base_url or sampling:
        raise CompendiumError(
            "Give --model NAME with --base-url URL, or else --agent oracle or null with no model settings."
        )

    options = GradingOptions.of(sandbox, sandbox_image, judge_model, judge_base_url, judge_api_key_env, retries)
    source, folder, tally = Dataset.open(dataset), Location.of(output), Tally()
    plan = Plan(source, Compiler.for_dataset(source, encoding, words), samples, limit)
    # The URL, the concurrency and the retries may change on a resume: they do not change what is measured.
    launch: dict[str, Any] = {"agent": agent, "model": model, "sampling": sampling, "samples": samples, "limit": limit}
    launch |= {"encodings": plan.compiler.encodings, "words": plan.compiler.words.table}
    identity = {"dataset": source.identity() | {"files": source.fingerprint()}, "launch": launch, "judge": judge_model}
    with run_folder(folder, identity) as manifest:
        if "planned" not in manifest:
            manifest["planned"], manifest["skipped"], needs = plan.survey()
            manifest["needs"] = asdict(needs)
        if policy:
            manifest["endpoints"] = list(dict.fromkeys([*manifest.get("endpoints", ()), policy.endpoint.label]))
        with grading(options, Needs(**manifest["needs"]), concurrency, (source.folder.path, folder.path)) as graders:
            journal = Journal(folder, manifest["run_id"])
            done = recover(folder, manifest, journal, tally)
            kept = done.count(1)
            with progress_bar(progress, "attempts", len(done), kept, tally) as bar, closing(journal):
                planned = plan.remaining(done) if kept < len(done) else iter(())
                allow_open_files(concurrency + 256)
                worker = _Worker(planned, agent, policy, graders, journal, tally, bar)
                run_to_end(worker.run_all(min(concurrency, len(done) - kept)))
            if graders.refusal:
                raise graders.refusal
        write_manifest(folder, manifest | {"finished": True, "summary": tally.summary()})
    return {"run": str(folder), **tally.summary(), "resumed": kept, "skipped": manifest["skipped"]}


def _sampling(extra_body: Mapping[str, Any] | None, **named: float | None) -> dict[str, Any]:
    for name, value in named.items():
        if value is not None and not 0 <= value < math.inf:
            raise CompendiumError(f"--{name.replace('_', '-')} must be 0 or more, not {value}.")
    for name in {"model", "messages", "tools", "stream", "n"}.intersection(extra_body or ()):
        raise CompendiumError(f"--extra-body cannot set {name!r}, which the runner sets. Leave it out.")
    try:
        text = orjson.dumps(dict(extra_body or {})).decode()
    except TypeError as error:
        raise CompendiumError(f"--extra-body cannot be sent as JSON ({error}). Change that value.") from None
    if re.search(r'(?i)(api[_-]?key|authorization|password|secret|(access|auth)_token)":', text):
        raise CompendiumError("--extra-body is stored with the run, so it cannot hold a key. Use --api-key-env.")
    return {**(extra_body or {}), **{name: value for name, value in named.items() if value is not None}}


@dataclass(frozen=True)
class _Worker:
    """All workers draw from one plan, so a slow attempt holds up no other."""

    plan: Iterator[Planned]
    agent: str
    policy: ChatModel | None
    graders: Grading
    journal: Journal
    tally: Tally
    bar: Any

    async def run_all(self, count: int) -> None:
        async with self.policy.endpoint if self.policy else nullcontext():
            await in_parallel(self._work, count)

    async def _work(self) -> None:
        for position, spec, lowering, sample in self.plan:
            if self.policy:
                attempt = await chat(self.policy, lowering)
            else:
                reply = oracle_reply(spec, lowering.encoding) if self.agent == "oracle" else Reply()
                attempt = (
                    Attempt(lowering.messages, Reply(), None, fault=_NO_ORACLE)
                    if reply is None
                    else giving(lowering, reply)
                )
                await asyncio.sleep(0)  # Lets Ctrl-C in.
            verdict = attempt.fault or self.graders.start(spec.grader(lowering.encoding), attempt.submission)
            if not isinstance(verdict, Verdict):
                verdict = await asyncio.wrap_future(verdict)
            self.journal.append(result_row(position, lowering, spec.source.row, sample, attempt, verdict))
            self.tally.add(verdict.status, verdict.reward, attempt.stop_reason, verdict.detail)
            self.bar.update()
            if self.graders.refusal:
                return
