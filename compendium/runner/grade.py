"""`compendium grade`: replies that were made elsewhere, or the attempts of an earlier run, become a run."""

from collections import Counter, deque
from collections.abc import Iterator
from concurrent.futures import Future
from typing import Any, NamedTuple

from compendium.agents.scripted import replaying
from compendium.compiler.lowering import Compiler, refuse_unsupported, why_skipped
from compendium.errors import CompendiumError, require_positive
from compendium.grading.verdict import Verdict
from compendium.progress import progress_bar
from compendium.runner.grading import JUDGE_KEY_ENV, Grading, GradingOptions, Needs, grading
from compendium.runner.regrade import Changes, same_question, stored_responses
from compendium.runner.responses import Response, Spool, file_responses, spooled
from compendium.runner.tally import Tally
from compendium.spec.attempt import Attempt
from compendium.spec.lowering import Lowering
from compendium.spec.task import TaskSpec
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
    attempt: Attempt
    response: Response


def grade(
    dataset: PathLike,
    responses: PathLike,
    output: PathLike,
    *,
    encoding: str | None = None,
    concurrency: int = 64,
    sandbox: str | None = None,
    sandbox_image: str | None = None,
    judge_model: str | None = None,
    judge_base_url: str | None = None,
    judge_api_key_env: str = JUDGE_KEY_ENV,
    progress: bool = False,
) -> dict[str, Any]:
    """Grade `responses` against `dataset`, write the results, and return their summary.

    `responses` is a file whose lines have `task_id` or `source_row`, `response`, and `encoding` unless that is given
    here. Or it is a run, whose attempts are scored again with no call to their model; the summary then has `changes`.
    """
    require_positive(concurrency=concurrency)
    options = GradingOptions.of(sandbox, sandbox_image, judge_model, judge_base_url, judge_api_key_env)
    source, given, folder = Dataset.open(dataset), Location.of(responses), Location.of(output)
    earlier = None if given.is_file() or not find_manifest(given) else read_manifest(given, "run")
    if "launch" in (find_manifest(folder) or {}):
        raise CompendiumError(f"{folder} holds a run, whose attempts would be lost. Give -o another folder.")
    if earlier and encoding:
        raise CompendiumError("A run's attempts keep their own encodings. Leave --encoding out.")
    tally, changes, compiler = Tally(), Changes(), Compiler.for_dataset(source, None, None)
    skipped: Counter[str] = Counter()
    lines = (
        stored_responses(source, given, earlier, skipped)
        if earlier
        else file_responses(source, responses, encoding, skipped)
    )
    with staged(folder, "run") as stage, spooled(source, lines) as spool, progress_bar(progress, "replies") as bar:
        results = ShardWriter(stage / "results", RESULTS)
        with grading(options, _needs(spool), concurrency, (source.folder.path, given.path, stage.path)) as graders:
            for (spec, lowering, sample, attempt, response), verdict in _graded(
                _items(spool, compiler, skipped), graders
            ):
                results.add(result_row(results.rows, lowering, spec.source.row, sample, attempt, verdict))
                tally.add(verdict.status, verdict.reward, attempt.stop_reason, verdict.detail)
                changes.add(lowering.id, sample, response.stored, verdict)
                bar.update()
        if not results.rows:
            why = "; ".join(f"{count:,} skipped, as {reason}" for reason, count in skipped.items()) or "it has none"
            raise CompendiumError(f"No response in {given} can be graded: {why}. Check the dataset.")
        results.finish()
        about = {"dataset": source.identity(), "planned": results.rows, "skipped": dict(skipped), "judge": judge_model}
        about |= {"regraded": earlier.get("launch") or earlier.get("regraded")} if earlier else {}
        write_manifest(stage, new_manifest("run", finished=True, **about, summary=tally.summary()))
    summary = {"run": str(folder), **tally.summary(), "skipped": dict(skipped)}
    return summary | {"changes": changes.summary()} if earlier else summary


def _needs(spool: Spool) -> Needs:
    needs = Needs()
    for spec in spool.specs():
        refuse_unsupported(spec)
        for encoding in spool.encodings:
            needs.add(spec, encoding)
    return needs


def _items(spool: Spool, compiler: Compiler, skipped: Counter[str]) -> Iterator[_Item]:
    for spec, responses in spool.by_task():
        samples: Counter[str] = Counter()
        digest = spec.digest
        for response in responses:
            if reason := why_skipped(spec, response.encoding):
                skipped[reason] += 1
                continue
            lowering = compiler.lower(spec, response.encoding, digest)
            try:
                same_question(spec, digest, response)
                # A request that failed left only its prompt.
                attempt = replaying(lowering, response.content, may_be_silent=bool(response.attempt.get("fault")))
            except ValueError as error:
                raise CompendiumError(f"{response.where}: {error}.") from None
            sample = response.stored["sample"] if response.stored else samples[response.encoding]
            samples[response.encoding] += 1
            yield _Item(spec, lowering, sample, attempt._replace(**response.attempt), response)


def _graded(items: Iterator[_Item], graders: Grading) -> Iterator[tuple[_Item, Verdict]]:
    """In order, while many later ones are under way."""
    waiting: deque[tuple[_Item, Verdict | Future[Verdict]]] = deque()

    def finished(keep: int) -> Iterator[tuple[_Item, Verdict]]:
        while waiting and (len(waiting) > keep or isinstance(first := waiting[0][1], Verdict) or first.done()):
            item, verdict = waiting.popleft()
            yield item, verdict if isinstance(verdict, Verdict) else verdict.result()
            if graders.refusal:
                raise graders.refusal

    for item in items:
        grader = item.spec.grader(item.lowering.encoding)
        waiting.append((item, item.attempt.fault or graders.start(grader, item.attempt.submission)))
        yield from finished(_MOST_WAITING)
    yield from finished(0)
