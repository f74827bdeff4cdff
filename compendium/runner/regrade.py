"""Reads a run's attempts so that they can be graded again, and counts what that changes."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from compendium.compiler.prompts import image_part, lettered
from compendium.errors import CompendiumError
from compendium.grading.encodings import ENCODINGS
from compendium.grading.encodings.source import SOURCE
from compendium.grading.verdict import Status, Verdict
from compendium.models.messages import parts_of, text_of
from compendium.runner.public_files import changed_tasks
from compendium.runner.responses import Index, Response, file_responses
from compendium.runner.spool import Spool, spooled
from compendium.runner.tally import Tally
from compendium.spec.attempt import USAGE_DETAILS
from compendium.spec.lowering import Lowering
from compendium.spec.task import TaskSpec
from compendium.store.dataset import Dataset
from compendium.store.location import Location
from compendium.store.manifest import Manifest, find_manifest, read_manifest
from compendium.store.results import read_submissions
from compendium.store.results_writer import read_so_far

_KEPT = ("stop_reason", "prompt_tokens", "completion_tokens", "retries", "seconds", *USAGE_DETAILS)
_BEFORE = ("sample", "status", "reward", "task_digest", "lowering_id", "binding", "reason", "detail", "metrics")
_NO_SUBMISSION = ("no_oracle", "no_transcript")
_EPISODE_METRICS = ("tool_errors", "cut_results", "unsupported_commands")
_LISTED = 20
_AT_A_TIME = 64
"""Only so many rows are Python objects at once, as each may hold a long transcript."""
_A_TIME = 1 << 40
"""A trainer numbers its samples by the clock, in nanoseconds."""
_QUESTION_END = re.compile(r"[ \t\r]*$(?!\n[A-Z]\. )", re.MULTILINE)
"""A question that was cut short, or has lost its last option, is another question."""


def stored_responses(
    dataset: Dataset, run: Location, manifest: Manifest, skipped: Counter[str], regrading: bool = False
) -> Iterator[tuple[int, Response]]:
    index, left = Index(dataset), manifest["planned"] or 0  # A trainer's run has no plan.
    columns = ["task_id", "encoding", "messages", "submissions", "variant", "position", *_KEPT, *_BEFORE]
    with_other_files = changed_tasks(manifest, dataset) if regrading else set()
    seen = bytearray(left) if "planned_by_part" in manifest else None
    for batch in read_so_far(run, None if manifest["finished"] else manifest["run_id"], columns):
        left -= len(batch)
        for row in (row for at in range(0, len(batch), _AT_A_TIME) for row in batch[at : at + _AT_A_TIME].to_pylist()):
            if seen is not None:
                if row["position"] >= len(seen) or seen[row["position"]]:
                    raise CompendiumError(
                        f"{run}/results holds rows that the run did not write. Remove the added file."
                    )
                seen[row["position"]] = 1
            if row["task_id"] not in index.by_id:
                skipped["its task is not in the dataset"] += 1
                continue
            if row["task_id"] in with_other_files:
                raise CompendiumError(
                    f"{run}, task {row['task_id']}: the dataset now gives it other files, so it is another question. "
                    "Give the dataset that was run."
                )
            attempt = {name: row[name] for name in _KEPT}
            if row["submissions"]:
                metrics = json.loads(row["metrics"] or "{}")
                attempt["submissions"] = read_submissions(row["submissions"])
                attempt["metrics"] = {name: metrics[name] for name in _EPISODE_METRICS if name in metrics}
            if row["stop_reason"] == "error" or row["reason"] in _NO_SUBMISSION:
                attempt["fault"] = Verdict(Status(row["status"]), reason=row["reason"], detail=row["detail"] or "")
            where, stored = f"{run}, task {row['task_id']}", {name: row[name] for name in _BEFORE}
            yield (
                index.by_id[row["task_id"]],
                Response(where, row["encoding"], json.loads(row["messages"]), attempt, stored, row["variant"] or ""),
            )
    if left > 0:
        skipped["the run is unfinished, and has not made the attempt"] += left


class Transcripts:
    """Stored conversations, by the attempt that they belong to."""

    def __init__(self, spool: Spool, draw: Mapping[str, Any]) -> None:
        self.draw = draw
        """The compiler's settings that drew their encodings and variants. It is empty unless their run varied them."""
        self._spool = spool
        self._places = Index(spool.dataset).by_id
        counts = Counter[tuple[int, str]]()
        digest = hashlib.sha256()
        highest = 0
        for place, response in spool:
            highest = max(highest, (response.stored or {}).get("sample", 0))
            counts[place, response.encoding] += 1
            digest.update(repr((place, response.encoding, response.content)).encode())
        used = {encoding for _, encoding in counts}
        self.encodings = [name for name in (*ENCODINGS.names(), SOURCE) if name in used]
        self.hash = digest.hexdigest()[:16]
        self._is_timed = highest >= _A_TIME
        self.tasks = max(place for place, _ in counts) + 1
        self.samples = max(*counts.values(), 0 if self._is_timed else highest + 1)

    def find(self, lowering: Lowering, sample: int) -> Response | None:
        found = [one for one in self._spool.of(self._places[lowering.task_id]) if one.encoding == lowering.encoding]
        if self._is_timed:
            found.sort(key=lambda one: (one.stored or {})["sample"])
            return found[sample] if sample < len(found) else None
        return next((one for at, one in enumerate(found) if (one.stored or {}).get("sample", at) == sample), None)


def is_run(given: Location) -> bool:
    return not given.is_file() and bool(find_manifest(given))


def _draw_of(manifest: Manifest) -> dict[str, Any]:
    launch = manifest.get("launch") or manifest.get("regraded") or {}
    if not launch.get("vary"):
        return {}
    # The words count too, as a variant is drawn among their phrasings.
    return {"vary": {"english_only": False, **launch["vary"]}} | {name: launch[name] for name in ("encodings", "words")}


@contextmanager
def transcripts_in(dataset: Dataset, given: Location, encoding: str | Sequence[str] | None) -> Iterator[Transcripts]:
    skipped: Counter[str] = Counter()
    manifest = read_manifest(given, "run") if is_run(given) else {}
    if manifest:
        lines = stored_responses(dataset, given, manifest, skipped)
    else:
        lines = file_responses(dataset, given.label, encoding if isinstance(encoding, str) else None, skipped)
    with spooled(dataset, lines) as spool:
        if not len(spool):
            raise CompendiumError(f"{given} holds no transcript of a task of {dataset.folder}. Check the dataset.")
        yield Transcripts(spool, _draw_of(manifest))


def same_question(spec: TaskSpec, digest: str, response: Response) -> None:
    """Raise `ValueError` if the question has changed since the attempt. Its verifier may have."""
    if not response.stored or response.stored["task_digest"] == digest or isinstance(response.content, str):
        return
    taken = list(zip(spec.steps, spec.private.checks, strict=True))[: len(response.attempt.get("submissions", "."))]
    asked: list[str] = []
    for step, check in taken:
        if (rule := check.source_rule) and response.encoding == SOURCE:
            asked.append(rule.prompt)
        else:
            own = "\n\n".join(filter(None, (step.instructions, lettered(step.choices))))
            asked += [*(turn.content or "" for turn in step.messages), own]
    prompt = "\n\n".join(map(text_of, response.content))
    at = 0
    shown = [part for message in response.content for part in parts_of(message) if part.get("type") == "image_url"]
    is_same = not shown or all(image_part(image) in shown for step, _ in taken for image in step.images)
    for text in filter(None, map(str.strip, asked)):
        at = prompt.find(text, at)
        while at >= 0 and (prompt[at - 1 : at].strip() or not _QUESTION_END.match(prompt, at + len(text))):
            at = prompt.find(text, at + 1)
        is_same = is_same and at >= 0
        at = at + len(text)
    if not is_same:
        raise ValueError("the dataset now asks another question under this id. Give the dataset that was run")


def _outcome(status: str, reward: float | None) -> str:
    return str(status) if reward is None else f"{reward:g}"


class Changes:
    def __init__(self) -> None:
        self.before = Tally()
        self.counts: Counter[str] = Counter()
        self.first: list[dict[str, Any]] = []
        self.not_regradable = 0

    def add(self, lowering_id: str, sample: int, stored: Mapping[str, Any] | None, verdict: Verdict) -> None:
        if stored is None:
            return
        self.before.add(stored["status"], stored["reward"], None)
        if (stored["status"], stored["reward"]) != verdict[:2]:
            change = f"{_outcome(stored['status'], stored['reward'])} -> {_outcome(verdict.status, verdict.reward)}"
            self.counts[change] += 1
            if len(self.first) < _LISTED:
                self.first.append(
                    {"lowering_id": lowering_id, "sample": sample, "change": change, "reason": verdict.reason}
                )

    def merge(self, later: "Changes") -> None:
        self.before.merge(later.before)
        self.counts.update(later.counts)
        self.not_regradable += later.not_regradable
        self.first += later.first[: _LISTED - len(self.first)]

    def summary(self) -> dict[str, Any]:
        return {
            "changed": self.counts.total(),
            "score_before": self.before.score,
            "by_change": dict(self.counts),
            "first": self.first,
            "not_regradable": self.not_regradable,
        }
