"""`compendium grade`: replies that were made elsewhere become a run."""

from collections import Counter
from typing import Any

from compendium.agents.scripted import replaying
from compendium.compiler.lowering import Compiler, refuse_unsupported, why_skipped
from compendium.errors import CompendiumError
from compendium.grading.verdict import infra_error
from compendium.progress import progress_bar
from compendium.runner.responses import paired
from compendium.runner.tally import Tally
from compendium.store.dataset import Dataset
from compendium.store.location import Location, PathLike
from compendium.store.manifest import find_manifest, new_manifest, write_manifest
from compendium.store.output import staged
from compendium.store.results import RESULTS, result_row
from compendium.store.tables import ShardWriter

_FAILED = infra_error("endpoint_failed", "the request that made this response did not finish")


def grade(
    dataset: PathLike, responses: PathLike, output: PathLike, *, encoding: str | None = None, progress: bool = False
) -> dict[str, Any]:
    """Grade a file of responses against `dataset`, write the results, and return their summary.

    Each line has `task_id` or `source_row`, `response`, and `encoding` unless that is given here.
    """
    source, folder = Dataset.open(dataset), Location.of(output)
    if "launch" in (find_manifest(folder) or {}):
        raise CompendiumError(f"{folder} holds a run, whose attempts would be lost. Give -o another folder.")
    compiler, tally = Compiler.for_dataset(source, None, None), Tally()
    skipped: Counter[str] = Counter()
    with staged(folder, "run") as stage, progress_bar(progress, "replies") as bar:
        results = ShardWriter(stage / "results", RESULTS)
        for spec, replies in paired(source, responses, encoding, skipped):
            samples: Counter[str] = Counter()
            digest = spec.digest
            refuse_unsupported(spec)
            for reply in replies:
                if reason := why_skipped(spec, reply.encoding):
                    skipped[reason] += 1
                    continue
                lowering = compiler.lower(spec, reply.encoding, digest)
                try:
                    attempt = replaying(lowering, reply.content)._replace(stop_reason=reply.stop_reason)
                except ValueError as error:
                    raise CompendiumError(f"{reply.where}: {error}. Mend or remove the line.") from None
                verdict = (
                    _FAILED if reply.stop_reason == "error" else spec.grader(reply.encoding).grade(attempt.submission)
                )
                results.add(
                    result_row(results.rows, lowering, spec.source.row, samples[reply.encoding], attempt, verdict)
                )
                samples[reply.encoding] += 1
                tally.add(verdict.status, verdict.reward, attempt.stop_reason, verdict.detail)
                bar.update()
        if not results.rows:
            why = "; ".join(f"{count:,} skipped, as {reason}" for reason, count in skipped.items()) or "it has none"
            raise CompendiumError(f"No response in {Location.of(responses)} can be graded: {why}. Check the dataset.")
        results.finish()
        about = {"dataset": source.identity(), "planned": results.rows, "skipped": dict(skipped)}
        write_manifest(stage, new_manifest("run", finished=True, **about, summary=tally.summary()))
    return {"run": str(folder), **tally.summary(), "skipped": dict(skipped)}
