"""`compendium report`: what a run scored."""

import json
from collections import Counter
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from compendium.errors import CompendiumError
from compendium.grading.encodings import ENCODINGS
from compendium.grading.verdict import Status
from compendium.publishing.statistics import clustered_interval, pass_at
from compendium.store.journal import read_so_far
from compendium.store.location import Location, PathLike
from compendium.store.manifest import find_manifest, read_manifest
from compendium.store.results import RESULTS

_COLUMNS = ["lowering_id", "task_id", "encoding", "status", "reward", "reason", "answer", "stop_reason", "metrics"]
_SCHEMA = pa.schema([RESULTS.field(name) for name in _COLUMNS])


def report(*runs: PathLike) -> dict[str, Any]:
    """Each run's score with its 95% interval, pass@k, majority vote and statuses, in all and by encoding.

    An `extraction_error` counts as a failure. An `invalid_task` or `infra_error` is left out, and counted beside it.
    The folder of a Harbor job that ran an export counts as a run for each of its agents.
    """
    return {"runs": [one for run in runs for one in _reports(Location.of(run))]}


def _reports(folder: Location) -> list[dict[str, Any]]:
    path = Path(folder.path)
    if not folder.fs and (path / "trial.log").is_file():
        raise CompendiumError(f"{folder} is one of Harbor's trials. Give the folder of its job, which holds it.")
    if folder.fs or find_manifest(folder) or not any(path.glob("*/config.json")):
        return [_report(folder)]
    from compendium.harbor.jobs import job_folders, read_job

    return [
        {"run": str(folder if inner == path else folder / inner.name)} | job.about | _all_scores(job.rows)
        for inner in job_folders(path)
        for job in read_job(inner, _SCHEMA)
    ]


def _report(folder: Location) -> dict[str, Any]:
    manifest = read_manifest(folder, "run")
    batches = read_so_far(folder, None if manifest["finished"] else manifest["run_id"], _COLUMNS)
    rows = pa.Table.from_batches(batches, _SCHEMA)
    if manifest["finished"] and len(rows) != manifest["planned"]:
        raise CompendiumError(
            f"{folder} holds {len(rows):,} results, and its manifest says {manifest['planned']:,}. "
            "Restore its results folder, or run the command that made it again."
        )
    launch = manifest.get("launch") or manifest.get("regraded") or {}
    return {
        "run": str(folder),
        "dataset": manifest["dataset"]["name"],
        "agent": launch.get("model") or launch.get("agent"),
        "finished": manifest["finished"],
        "planned": manifest["planned"],
        **_all_scores(rows),
    }


def _all_scores(rows: Any) -> dict[str, Any]:
    present = pc.unique(rows["encoding"]).to_pylist()
    order = [name for name in ENCODINGS.bundled if name in present] + sorted(set(present) - set(ENCODINGS.bundled))
    return _scores(rows) | {"by_encoding": {name: _scores(rows.filter(pc.field("encoding") == name)) for name in order}}


def _counts(column: Any) -> dict[str, int]:
    return {item["values"]: item["counts"] for item in pc.value_counts(column).to_pylist()}


def _scores(rows: Any) -> dict[str, Any]:
    statuses = _counts(rows["status"])
    scored = rows.filter(pc.field("status").isin([Status.GRADED.value, Status.EXTRACTION_ERROR.value]))
    reward = pc.fill_null(scored["reward"], 0.0)
    scored = (
        scored.drop_columns("reward").append_column("reward", reward).append_column("passed", pc.equal(reward, 1.0))
    )
    tasks = scored.group_by("task_id", use_threads=False).aggregate([("reward", "sum"), ("reward", "count")])
    totals, counts = tasks["reward_sum"].to_pylist(), tasks["reward_count"].to_pylist()
    lowerings = scored.group_by("lowering_id", use_threads=False).aggregate([("passed", "count"), ("passed", "sum")])
    outcomes = Counter(zip(lowerings["passed_count"].to_pylist(), lowerings["passed_sum"].to_pylist(), strict=True))
    return {
        "attempts": len(rows),
        "tasks": len(tasks),
        "score": sum(totals) / sum(counts) if counts else None,
        "interval": list(clustered_interval(totals, counts)) if counts else None,
        "pass_at_k": _pass_at_k(outcomes),
        "majority_vote": _majority(scored),
        "statuses": {status.value: statuses.get(status.value, 0) for status in Status},
        "truncated": _counts(rows["stop_reason"]).get("length", 0),
        "metrics": _metrics(scored["metrics"]),
        "reasons": dict(sorted(_counts(rows["reason"]).items(), key=lambda item: (-item[1], item[0]))),
    }


def _metrics(column: Any) -> dict[str, dict[str, float]]:
    """Each metric, over the attempts that have it."""
    totals: dict[str, tuple[int, float]] = {}
    for text, times in _counts(pc.drop_null(column)).items():
        for name, value in json.loads(text).items():
            count, total = totals.get(name, (0, 0.0))
            totals[name] = count + times, total + times * (value or 0)
    return {
        name: {"count": count, "sum": total, "mean": total / count} for name, (count, total) in sorted(totals.items())
    }


def _pass_at_k(outcomes: Counter[tuple[int, int]]) -> dict[str, float]:
    """For powers of two, 5, 10 and the most samples. Each is over the lowerings that have that many scored samples."""
    most = max((samples for samples, _ in outcomes), default=0)
    found = {}
    for k in sorted(k for k in {most, 5, 10, *(2**power for power in range(20))} if 0 < k <= most):
        enough = {outcome: count for outcome, count in outcomes.items() if outcome[0] >= k}
        found[str(k)] = sum(pass_at(k, *outcome) * count for outcome, count in enough.items()) / sum(enough.values())
    return found


def _majority(scored: Any) -> float | None:
    """The mean reward of each lowering's commonest answer. A tie is split, and a reply with no answer has no vote.

    Lowerings whose answers cannot be compared, as code and prose cannot, are left out.
    """
    voters = scored.filter(pc.field("answer").is_valid())
    uncompared = scored.filter(pc.field("answer").is_null() & (pc.field("reward") > 0))["lowering_id"]
    left_out = set(uncompared.to_pylist()) - set(voters["lowering_id"].to_pylist()) if len(uncompared) else ()
    if not len(voters):
        return None
    votes = voters.group_by(["lowering_id", "answer"]).aggregate([("reward", "count"), ("reward", "mean")])
    most = votes.group_by("lowering_id").aggregate([("reward_count", "max")])
    winners = votes.join(most, ["lowering_id", "reward_count"], ["lowering_id", "reward_count_max"], "inner")
    shares = winners.group_by("lowering_id").aggregate([("reward_mean", "mean")])
    lowerings = pc.count_distinct(scored["lowering_id"]).as_py() - len(left_out)
    return round(float(pc.sum(shares["reward_mean_mean"]).as_py() / lowerings), 9)
