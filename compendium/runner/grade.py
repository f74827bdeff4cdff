"""`compendium grade`: replies that were made elsewhere, or the attempts of an earlier run, become a run."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import ExitStack, closing
from typing import Any, NamedTuple

from compendium.agents.ledger import Limits
from compendium.agents.scripted import replaying
from compendium.compiler.bindings import cheapest, is_plain, refuse
from compendium.compiler.lowering import Compiler, why_skipped
from compendium.errors import CompendiumError, require_positive
from compendium.grading.reply import Reply
from compendium.grading.verdict import Status, Verdict
from compendium.models.model import helper_model
from compendium.progress import progress_bar
from compendium.runner.attempts import Attempts, attempts
from compendium.runner.binding import Binder, read_servers
from compendium.runner.grading import JUDGE_KEY_ENV, GradingOptions, Needs, grading
from compendium.runner.groups import add_group_rewards
from compendium.runner.groups import group_reward as group_rule
from compendium.runner.launch import replayed
from compendium.runner.loop import in_order, run_to_end
from compendium.runner.regrade import Changes, is_run, same_order, same_question, stored_responses
from compendium.runner.responses import Response, Spool, file_responses, spooled
from compendium.runner.tally import Tally
from compendium.spec.attempt import Attempt
from compendium.spec.lowering import Lowering
from compendium.spec.task import TaskSpec
from compendium.spec.variants import as_shown
from compendium.store.dataset import Dataset
from compendium.store.location import Location, PathLike
from compendium.store.manifest import find_manifest, new_manifest, read_manifest, write_manifest
from compendium.store.output import staged
from compendium.store.results import RESULTS, result_row
from compendium.store.tables import ShardWriter

_MOST_WAITING = 10_000


class _Item(NamedTuple):
    spec: TaskSpec
    lowering: Lowering
    sample: int
    response: Response
    attempt: Attempt | None
    """None for an episode whose calls have yet to be made again."""


_Graded = tuple[_Item, Attempt, Verdict]


def grade(
    dataset: PathLike,
    responses: PathLike,
    output: PathLike,
    *,
    encoding: str | None = None,
    binding: str | None = None,
    concurrency: int = 64,
    retries: int = 7,
    sandbox: str | None = None,
    sandbox_image: str | None = None,
    servers: Mapping[str, str] | None = None,
    judge_model: str | None = None,
    judge_base_url: str | None = None,
    judge_api_key_env: str = JUDGE_KEY_ENV,
    group_reward: str | None = None,
    progress: bool = False,
) -> dict[str, Any]:
    """Grade `responses` against `dataset`, write the results, and return their summary.

    `responses` is a file whose lines have `task_id` or `source_row`, `response`, and `encoding` unless that is given
    here. Or it is a run, whose attempts are scored again with no call to their model; the summary then has `changes`.
    """
    require_positive(concurrency=concurrency)
    judge, rule = (
        helper_model("judge", judge_model, judge_base_url, judge_api_key_env, retries),
        group_rule(group_reward),
    )
    source, given, folder = Dataset.open(dataset), Location.of(responses), Location.of(output)
    earlier = read_manifest(given, "run") if is_run(given) else None
    if "launch" in (find_manifest(folder) or {}):
        raise CompendiumError(f"{folder} holds a run, whose attempts would be lost. Give -o another folder.")
    if earlier and encoding:
        raise CompendiumError("A run's attempts keep their own encodings. Leave --encoding out.")
    if earlier and not (binding or sandbox or sandbox_image):  # Its work is tested where it was done.
        launch = earlier.get("launch") or earlier.get("regraded") or {}
        binding, sandbox, sandbox_image = (launch.get(name) for name in ("binding", "sandbox", "sandbox_image"))
    tally, changes, addresses = Tally(), Changes(), read_servers(servers)
    skipped: Counter[str] = Counter()
    lines = (
        stored_responses(source, given, earlier, skipped)
        if earlier
        else file_responses(source, responses, encoding, skipped)
    )
    with staged(folder, "run") as stage, spooled(source, lines) as spool, progress_bar(progress, "replies") as bar:
        results = ShardWriter(stage / "results", RESULTS)
        options = GradingOptions.of(sandbox, sandbox_image, judge, binding, source, given, stage)
        with ExitStack() as stack:
            binder = Binder(stack.enter_context(closing(options.hosts)), binding, addresses, "replay")
            graders = stack.enter_context(grading(options, _needs(spool, binder, bool(earlier)), concurrency))
            maker = stack.enter_context(attempts(binder, graders, addresses, concurrency))

            def take(graded: _Graded) -> None:
                (spec, lowering, sample, response, _), attempt, verdict = graded
                results.add(result_row(results.rows, lowering, spec.source, sample, attempt, verdict))
                tally.add(verdict.status, verdict.reward, attempt.stop_reason, verdict.detail)
                changes.add(lowering.id, sample, response.stored, verdict)
                bar.update()
                if graders.refusal:
                    raise graders.refusal

            compiler = Compiler.for_dataset(source, None, None, cheapest if earlier else binder)
            run_to_end(_grade_all(_items(spool, compiler, skipped), maker, concurrency, take))
        if not results.rows:
            why = "; ".join(f"{count:,} skipped, as {reason}" for reason, count in skipped.items()) or "it has none"
            raise CompendiumError(f"No response in {given} can be graded: {why}. Check the dataset.")
        results.finish()
        if rule:
            add_group_rewards(stage, rule)
        about = {"dataset": source.identity(), "planned": results.rows, "skipped": dict(skipped), "judge": judge_model}
        about["dataset_location"] = source.folder.address
        about |= {"regraded": earlier.get("launch") or earlier.get("regraded")} if earlier else {}
        write_manifest(
            stage, new_manifest("run", finished=True, **about, group_reward=group_reward, summary=tally.summary())
        )
    summary = {"run": str(folder), **tally.summary(), "skipped": dict(skipped)}
    return summary | {"changes": changes.summary()} if earlier else summary


def _needs(spool: Spool, binder: Binder, is_stored: bool) -> Needs:
    """A run holds its final states, so it needs no environment but that of its tests."""
    needs = Needs()
    for spec in spool.specs():
        if is_stored:
            refuse(spec, binder.ungradable(spec))
        else:
            binder.check(spec)
            needs.add_tools(spec)
        for encoding in spool.encodings:
            needs.add(spec, encoding)
    return needs


def _attempt(spec: TaskSpec, lowering: Lowering, response: Response) -> Attempt | None:
    known = response.attempt
    if isinstance(response.content, list) and (known.get("submissions") or known.get("fault")):
        return Attempt(response.content, (known.get("submissions") or [Reply()])[-1], **known)
    if lowering.binding == "none" and is_plain(spec):
        return replaying(lowering, response.content)._replace(**known)
    if response.stored:
        raise ValueError(
            "the task now needs an environment that this attempt did not have. Give the dataset that was run"
        )
    return Attempt(lowering.messages, Reply(), **known) if known.get("fault") else None


def _items(spool: Spool, compiler: Compiler, skipped: Counter[str]) -> Iterator[_Item]:
    for spec, responses in spool.by_task():
        samples: Counter[str] = Counter()
        digest = spec.digest
        for response in responses:
            if reason := why_skipped(spec, response.encoding, compiler.bind(spec)):
                skipped[reason] += 1
                continue
            try:
                lowering = compiler.lower(spec, response.encoding, digest, response.variant)
                if stored := response.stored:
                    lowering = lowering._replace(id=stored["lowering_id"], binding=stored["binding"])
                same_order(shown := as_shown(spec, lowering.variant), response)
                same_question(shown, digest, response)
                attempt = _attempt(spec, lowering, response)
            except ValueError as error:
                raise CompendiumError(f"{response.where}: {error}.") from None
            yield _Item(spec, lowering, stored["sample"] if stored else samples[response.encoding], response, attempt)
            samples[response.encoding] += 1


async def _grade_all(
    items: Iterator[_Item], maker: Attempts, concurrency: int, take: Callable[[_Graded], None]
) -> None:
    slots = asyncio.Semaphore(concurrency)

    async def slowly(item: _Item) -> _Graded:
        spec, lowering, _, response, attempt = item
        async with slots:
            if attempt is None:
                item = item._replace(lowering=lowering._replace(binding=maker.binder.place(spec)))
                attempt = await maker.make(replayed(spec, lowering, response), spec, item.lowering, Limits(10**9))
            verdict, stored = await maker.grade(spec, lowering, attempt), response.stored or {}
            if spec.requirements.tools and verdict.reward == 0:
                if item.attempt is None:
                    verdict = await maker.controlled(spec, item.lowering, verdict)
                elif (stored.get("reason"), stored.get("task_digest")) == ("oracle_fails", spec.digest):
                    verdict = Verdict(Status.INVALID_TASK, reason="oracle_fails", detail=stored["detail"])
            return item, attempt, verdict

    def graded(item: _Item) -> _Graded | Awaitable[_Graded]:
        """Most verdicts need no task of their own."""
        if (attempt := item.attempt) and attempt.submissions is None:
            verdict = attempt.fault or maker.graders.at_once(
                as_shown(item.spec, item.lowering.variant).grader(item.lowering.encoding), attempt.submission
            )
            if verdict:
                return item, attempt, verdict
        return slowly(item)

    async with maker.ready():
        await in_order(map(graded, items), _MOST_WAITING, take)
