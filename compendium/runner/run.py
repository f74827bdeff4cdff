"""`compendium run`: an agent attempts every lowering, and each attempt becomes one row of results."""

import json
import math
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import asdict
from itertools import chain
from typing import Any, cast

from compendium.agents.function import is_async, name_of
from compendium.agents.function_hash import hash_of
from compendium.compiler.lowering import Compiler
from compendium.environments.pool import SIMULATOR
from compendium.errors import CompendiumError, require_positive
from compendium.grading.verdict import Status
from compendium.ingest.task_folders import Tasks, tasks_in
from compendium.models.prices import Prices, prices_given, prices_recorded
from compendium.options import made_from, takes
from compendium.progress import progress_bar
from compendium.runner import base_models
from compendium.runner.engines import OUTSIDE_ENGINES, Engine, LocalEngine
from compendium.runner.groups import add_group_rewards
from compendium.runner.groups import group_reward as group_rule
from compendium.runner.on_cluster import ClusterScheduler
from compendium.runner.on_cores import CoreScheduler, process_count
from compendium.runner.plan import Plan
from compendium.runner.public_files import public_files_of
from compendium.runner.regrade import transcripts_in
from compendium.runner.replan import replan
from compendium.runner.resume import FUNCTION_HASH, draw_as_started, needs_new_plan, recover, run_folder, tokens_spent
from compendium.runner.scheduler import Budget, Ended, Scheduler, check_places, checked
from compendium.runner.spending import Spending
from compendium.runner.tally import Tally
from compendium.runtime.launch import Launch
from compendium.runtime.needs import Needs
from compendium.runtime.runtime import CONCURRENCY, Runtime
from compendium.runtime.settings import Settings
from compendium.spec.lowering import BINDINGS
from compendium.store.location import Location, PathLike
from compendium.store.manifest import Manifest, find_manifest, write_manifest
from compendium.store.results_writer import ResultsWriter
from compendium.summaries import Edits, RunSummary


def _launch_of(options: Mapping[str, Any], transcripts: PathLike | None) -> Launch:
    function = options["agent"] if callable(options.get("agent")) else None
    agent = ("function" if function else options.get("agent")) or (
        "command" if options.get("agent_command") else "replay" if transcripts else "chat"
    )
    if (agent == "replay") != bool(transcripts):
        raise CompendiumError("--agent replay goes with --transcripts. Give both, or leave --agent out.")
    launch = made_from(Launch, options, agent=agent, function=function, api=options.get("api", "chat"))
    base_models.check_launch(launch)
    if launch.engine == "ray" and transcripts:
        raise CompendiumError("--transcripts is for the local engine. Leave --engine out, or use `compendium grade`.")
    return launch


def _prices_of_run(folder: Location, launch: Launch) -> Prices | None:
    """Return the recorded prices. A run with no result may be started again with another model, whose they are not."""
    manifest = find_manifest(folder) or {}
    is_same_model = manifest.get("launch", {}).get("model") == (
        name_of(launch.function) if launch.function else launch.model
    )
    return prices_recorded(manifest, folder) if is_same_model else None


def _what_is_measured(runtime: Runtime, launch: Launch, plan: Plan) -> dict[str, Any]:
    """Return what a resumed run must have in common with its start. URLs, the load and the retries may change."""
    return {
        "agent": launch.agent,
        "model": name_of(launch.function) if launch.function else launch.model,
        **({FUNCTION_HASH: hash_of(launch.function)} if launch.function else {}),
        "api": launch.api,
        "sampling": launch.request_fields,
        **{name: getattr(launch, name) for name in ("prompt_format", "choice_logprobs") if getattr(launch, name)},
        "samples": plan.samples,
        "limit": plan.limit,
        **plan.compiler.settings(),
        "sandbox": runtime.settings.sandbox,
        "sandbox_image": runtime.settings.sandbox_image,
        "command": runtime.command_of(launch).hash() if launch.agent_command else None,
        "user": launch.user_model,
        **asdict(launch.limits),
    }


@takes(Launch, Settings, Prices, defaults={"agent": None, "api": "chat"})
def run(
    dataset: PathLike,
    output: PathLike,
    *,
    transcripts: PathLike | None = None,
    encoding: str | Sequence[str] | None = None,
    binding: str | None = None,
    samples: int = 1,
    limit: int | None = None,
    concurrency: int | None = None,
    max_total_tokens: int | None = None,
    max_cost: float | None = None,
    dry_run: bool = False,
    words: PathLike | None = None,
    vary: int | None = None,
    epoch: int | None = None,
    system: str | None = None,
    shots: int | None = None,
    shots_from: PathLike | None = None,
    shots_seed: int | None = None,
    group_reward: str | None = None,
    progress: bool = False,
    **options: Any,
) -> RunSummary:
    """Attempt each lowering of a dataset or export `samples` times, write the results, and return their summary.

    `dataset` may also be a folder of Harbor tasks. `agent` is chat, command, oracle, null or replay, or with the engine
    `harbor` one of Harbor's. Several `base_url`s are replicas of one model.

    `agent` may also be a function or coroutine of the messages, and of `tools` if it names them, that returns text or
    a chat message. A plain function is called for one attempt at a time, unless `concurrency` is given.

    Each prompt starts with `system`, and with `shots` solved tasks of the dataset `shots_from`, drawn by `shots_seed`.

    `limit` counts tasks. Calling it again with the same `output` resumes the run and retries its `infra_error` rows.
    With more `samples`, a higher `limit` or more encodings, it makes only the attempts that are missing. After an edit
    to a folder of Harbor tasks it makes those of the changed and added tasks, and the summary has `edits`.

    With prices, which are for a million tokens and are recorded with the run, the summary has `cost`, and `max_cost`
    is a budget. `dry_run` sends and writes nothing, and adds `dry_run` to the summary of the run as it stands.
    """
    require_positive(samples=samples, limit=limit, concurrency=concurrency, max_cost=max_cost)
    if max_total_tokens is not None and max_total_tokens < 1:
        raise CompendiumError("--max-total-tokens must be more than 0.")
    settings = made_from(Settings, options)
    launch = _launch_of(options, transcripts)
    if launch.function and not is_async(launch.function):  # It may not be safe to call from several threads.
        concurrency = concurrency or 1
    rule = group_rule(group_reward)
    folder = Location.of(output)
    prices = prices_given(options) or _prices_of_run(folder, launch)
    if max_cost and not prices:
        raise CompendiumError("--max-cost needs prices. Give --price-input and --price-output.")

    with ExitStack() as stack:
        tasks = stack.enter_context(tasks_in(dataset, progress))
        source = tasks.dataset
        binding = binding or (source.export or {}).get("binding")
        private = [source.folder.path, tasks.location.path, folder.path]
        runtime = Runtime(settings, private, binding=binding, concurrency=concurrency or CONCURRENCY)
        stack.enter_context(runtime)
        policy = runtime.models.policy(launch)
        runtime.models.user(launch)  # A mistake in its flags shows now, and its key is read here and not on a worker.

        stored = None
        if transcripts:
            stored = stack.enter_context(transcripts_in(source, Location.of(transcripts), encoding))
            samples = max(samples, stored.samples)
            limit = limit or stored.tasks
            is_varied = vary is not None or stored.draw or "vary" in (source.export or {})
            if not is_varied:  # Fewer encodings would change the draw.
                encoding = encoding or stored.encodings
        engine: Engine
        if launch.engine in OUTSIDE_ENGINES.bundled:
            engine = OUTSIDE_ENGINES[launch.engine](runtime, launch, source, stack, folder, binding, concurrency)
        else:
            engine = LocalEngine(runtime, launch, stored)
        compiler = Compiler.for_dataset(
            source, encoding, words, engine.bind, vary, epoch, stored.draw if stored else None
        )
        compiler = compiler.under(system, shots, shots_from, shots_seed)
        base_models.fit_compiler(compiler, launch, is_all=encoding in (None, "all"))
        plan = Plan(source, draw_as_started(compiler, folder), samples, limit)

        measured = _what_is_measured(runtime, launch, plan) | {
            "transcripts": stored and stored.hash,
            "binding": binding,
        }
        identity = {
            "dataset": source.identity() | {"files": source.fingerprint()},
            "launch": measured | engine.identity,
            "judge": settings.judge_model,
        }
        identity = json.loads(json.dumps(identity))  # It is compared with one that has been stored.
        if dry_run:
            from compendium.runner.dry_run import foresee

            return cast(RunSummary, foresee(folder, identity, tasks, plan, engine, launch, prices))
        manifest = stack.enter_context(run_folder(folder, identity, tasks, transcripts))
        is_surveyed, edits = _plan_run(folder, manifest, identity, tasks, plan, engine)
        if policy:
            manifest["endpoints"] = list(dict.fromkeys([*manifest.get("endpoints", ()), policy.endpoint.label]))
        if prices:
            manifest["prices"] = prices.stored()

        budget = Budget(max_total_tokens or math.inf, money=max_cost or math.inf, prices=prices)
        tally, resumed = _attempt_left(engine, launch, plan, folder, manifest, is_surveyed, budget, progress)
        left = manifest["planned"] - tally.statuses.total()
        if not left:
            if rule or manifest.get("group_reward"):
                add_group_rewards(folder, rule)
            finished = {"finished": True, "group_reward": group_reward, "summary": tally.summary()}
            write_manifest(folder, manifest | finished)
    summary = {"resumed": resumed, "left": left, "skipped": manifest["skipped"], "bindings": manifest["bindings"]}
    summary["failing_replicas"] = policy.endpoint.failing() if policy else {}
    if left:
        summary["stopped_by"] = "max_total_tokens" if budget.tokens <= 0 else "max_cost"
    if edits:
        summary["edits"] = edits
    return cast(RunSummary, {"run": str(folder), **tally.summary(), **summary})


def _plan_run(
    folder: Location, manifest: Manifest, identity: dict[str, Any], tasks: Tasks, plan: Plan, engine: Engine
) -> tuple[bool, Edits | None]:
    """Bring `manifest` and the stored rows up to `plan`. Return whether its tasks were checked, and what was edited."""
    is_new = "planned_by_part" not in manifest
    is_surveyed = is_new or needs_new_plan(manifest, identity)
    edits = None
    about: Manifest = {**identity, "dataset_location": tasks.location.address}
    if is_surveyed:
        by_part, skipped, needs = plan.survey(engine.check)
        about |= {"planned": sum(by_part), "planned_by_part": by_part}
        about |= {"needs": asdict(needs), "bindings": sorted(engine.used), **public_files_of(tasks.dataset)}
    else:  # A rejected task can be edited or removed with no change to the plan.
        skipped = {why: count for why, count in manifest["skipped"].items() if why not in manifest.get("rejected", ())}
    about["skipped"] = skipped | tasks.rejected
    if tasks.is_task_folder:
        about["rejected"] = list(tasks.rejected)
    if is_surveyed and not is_new:
        if any(place == SIMULATOR or place not in BINDINGS for place in manifest["bindings"]):
            check_places(engine.used, manifest["bindings"])
        edits = replan(folder, manifest, about, plan, tasks.is_task_folder)
    manifest |= about
    return is_surveyed, edits


def _hopeless_after(runtime: Runtime, launch: Launch, samples: int, planned: int) -> float:
    """Return how many attempts may fail, with none that does not, before the run stops.

    This catches what an endpoint's probe cannot: a fault in every task's prompt, or in every second turn.
    """
    if not launch.base_url or not runtime.settings.retries:
        return math.inf
    return max(100 * samples, planned // 10) + runtime.concurrency


def _attempt_left(
    engine: Engine,
    launch: Launch,
    plan: Plan,
    folder: Location,
    manifest: Manifest,
    is_surveyed: bool,
    budget: Budget,
    progress: bool,
) -> tuple[Tally, int]:
    """Make the attempts that have no result yet. Return the tally of all, and how many were done already."""
    runtime = engine.runtime
    spending = Spending(budget.prices) if budget.prices else None
    tally = Tally(spending)
    needs = Needs(**manifest["needs"])
    places = manifest["bindings"]
    with closing(ResultsWriter(folder, manifest["run_id"])) as results:
        done = recover(folder, manifest, results, tally)
        resumed = done.count(1)
        spans = plan.spans(manifest["planned_by_part"], done)
        budget.gap = 60 / launch.requests_per_minute if launch.requests_per_minute and launch.base_url else 0
        if budget.tokens < math.inf:
            budget.tokens -= tokens_spent(folder)
        if spending and budget.money < math.inf:
            budget.money -= spending.budgeted(folder)
        hopeless = math.inf if resumed else _hopeless_after(runtime, launch, plan.samples, len(done))
        with progress_bar(progress, "attempts", len(done), resumed, tally) as bar:

            def take(batch: list[Ended]) -> None:
                nonlocal hopeless
                results.extend([ended.row for ended in batch])
                for ended in batch:
                    tally.add(ended.status, ended.reward, ended.stop_reason, ended.detail)
                    if spending and ended.charge:
                        spending.add(ended.charge)
                    if ended.status != Status.INFRA_ERROR:
                        hopeless = math.inf
                bar.update(len(batch))
                if hopeless < math.inf and batch and hopeless <= tally.statuses.total() < len(done):
                    raise CompendiumError(
                        f"The first {tally.statuses.total():,} attempts all failed ({batch[-1].detail}). "
                        "Mend that and run again, or give --retries 0 to record every fault."
                    )

            if launch.engine == "ray":
                ClusterScheduler(runtime, launch, plan, needs, places, budget).attempt_all(list(spans), take)
            elif resumed < len(done):
                if not is_surveyed:
                    spans = (checked(plan, engine, span, places) for span in spans)
                spans = chain([next(spans)], spans)  # The first one's tasks are checked before the engine starts.
                left = len(done) - resumed
                count = process_count(runtime, launch, plan, needs, places, budget)
                with engine.started(plan.compiler, needs):
                    if count > 1:
                        CoreScheduler(engine, launch, plan, needs, budget, count).attempt_all(spans, left, take)
                    else:
                        remaining = chain.from_iterable(map(plan.attempts_in, spans))
                        Scheduler(engine, remaining, min(runtime.concurrency, left), budget, take).attempt_all()
    return tally, resumed
