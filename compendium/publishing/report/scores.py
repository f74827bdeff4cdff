"""The figures of one run."""

import json
from collections import Counter, defaultdict
from typing import Any

import numpy as np

from compendium.grading.encodings import ENCODINGS
from compendium.grading.encodings.source import SOURCE
from compendium.grading.verdict import Status
from compendium.publishing.report.columns import Array, Columns
from compendium.publishing.report.statistics import clustered_interval, pass_at
from compendium.spec.tags import RESULT, with_parents

LISTED, _MOST_GROUPS, _BINS = 50, 200, 20


def _mean_of(tasks: Array, rewards: Array) -> dict[str, Any]:
    counts = np.bincount(tasks)
    totals, counts = np.bincount(tasks, rewards)[counts > 0], counts[counts > 0]
    if not len(counts):
        return {"tasks": 0, "score": None, "interval": None}
    return {"tasks": len(counts), "score": float(rewards.mean()), "interval": list(clustered_interval(totals, counts))}


def _pass_at_k(scored: Columns) -> dict[str, float]:
    """For powers of two, 5, 10 and the most samples. Each is over the lowerings that have that many scored samples."""
    samples, passes = np.bincount(scored["lowering_id"]), np.bincount(scored["lowering_id"], scored["reward"] == 1)
    most, found = int(samples.max(initial=0)), {}
    kinds, counts = np.unique(samples * (most + 1) + passes.astype(np.int64), return_counts=True)
    outcomes = {divmod(kind, most + 1): count for kind, count in zip(kinds.tolist(), counts.tolist(), strict=True)}
    for k in sorted(k for k in {most, 5, 10, *(2**power for power in range(20))} if 0 < k <= most):
        enough = {outcome: count for outcome, count in outcomes.items() if outcome[0] >= k}
        found[str(k)] = sum(pass_at(k, *outcome) * count for outcome, count in enough.items()) / sum(enough.values())
    return found


def _majority(scored: Columns) -> float | None:
    """The mean reward of each lowering's commonest answer. A tie is split, and a reply with no answer has no vote.

    Lowerings whose answers cannot be compared, as code and prose cannot, are left out.
    """
    lowerings, has_vote, size = scored["lowering_id"], scored["answer"] != 0, len(scored.names["lowering_id"])
    if not has_vote.any():
        return None
    voters, answers, rewards = (scored[name][has_vote] for name in ("lowering_id", "answer", "reward"))
    order = np.lexsort((answers, voters))
    voters, answers = voters[order], answers[order]
    starts = np.flatnonzero(np.r_[True, (voters[1:] != voters[:-1]) | (answers[1:] != answers[:-1])])
    votes, owners, most = np.diff(np.r_[starts, len(voters)]), voters[starts], np.zeros(size, np.int64)
    np.maximum.at(most, owners, votes)
    wins, means = votes == most[owners], np.add.reduceat(rewards[order], starts) / votes
    shares = means[wins] / np.bincount(owners[wins], minlength=size)[owners[wins]]
    failed = (np.bincount(lowerings, minlength=size) > 0) & (np.bincount(lowerings, scored["reward"], size) == 0)
    return round(float(shares.sum() / ((most > 0) | failed).sum()), 9)


def _metrics(scored: Columns) -> dict[str, dict[str, float]]:
    """Each metric, over the attempts that have it."""
    counts, totals = Counter[str](), defaultdict[str, float](float)
    for text, times in scored.counts("metrics").items():
        for name, value in json.loads(text or "{}").items():
            counts[name] += times
            totals[name] += times * (value or 0)
    return {name: {"count": n, "sum": totals[name], "mean": totals[name] / n} for name, n in sorted(counts.items())}


def _lost(scored: Columns) -> dict[str, float] | None:
    """The parts of what the score lacks of 1."""
    texts = [text for text in scored.counts("metrics") if json.loads(text or "{}").get("right_in_other_encoding")]
    is_unread = scored.has("status", Status.EXTRACTION_ERROR)
    is_format = is_unread & scored.has("metrics", *texts)
    is_cut = scored.has("stop_reason", "length", "context_length") & ~is_format
    causes = {"format": is_format, "no_answer": is_unread & ~is_format & ~is_cut, "cut_off": is_cut}
    causes["knowledge"] = ~is_unread & ~is_cut
    lacking = 1 - scored["reward"]
    return {name: float(lacking[is_so].sum() / len(scored)) for name, is_so in causes.items()} if len(scored) else None


def _scores(rows: Columns) -> dict[str, Any]:
    scored, statuses, stops = rows.scored(), rows.counts("status"), rows.counts("stop_reason")
    return {
        "attempts": len(rows),
        **_mean_of(scored["task_id"], scored["reward"]),
        "pass_at_k": _pass_at_k(scored),
        "majority_vote": _majority(scored),
        "lost": _lost(scored),
        "statuses": {status.value: statuses.get(status.value, 0) for status in Status},
        "truncated": stops.get("length", 0),
        "stop_reasons": {name: count for name, count in stops.items() if name},
        "metrics": _metrics(scored),
        "reasons": rows.counts("reason"),
    }


def _by_group(scored: Columns, column: str) -> dict[str, Any]:
    """The largest groups, by name. A task counts for its subject's parents too."""
    codes, sizes = defaultdict[str, list[int]](list), np.bincount(scored[column], minlength=len(scored.names[column]))
    for code, text in enumerate(scored.names[column].to_pylist()):
        tags = (one for tag in text.split() if not tag.startswith(f"{RESULT}:") for one in with_parents(tag))
        for name in set(tags) if column == "tags" else [text] * bool(text):
            codes[name] += [code] * bool(sizes[code])
    found = {}
    for name in sorted(
        sorted(filter(codes.get, codes), key=lambda name: (-sizes[codes[name]].sum(), name))[:_MOST_GROUPS]
    ):
        chosen = np.isin(scored[column], codes[name], kind="table")
        found[name] = {"attempts": int(chosen.sum())} | _mean_of(scored["task_id"][chosen], scored["reward"][chosen])
    return found


def _flips(scored: Columns, encodings: list[str]) -> dict[str, Any]:
    """Tasks whose mean reward in one encoding is more than a half above that in another."""
    means = {}
    for name in (name for name in encodings if name != SOURCE):
        totals, counts = scored.where(scored.has("encoding", name)).by_task()
        means[name] = np.where(counts > 0, totals / np.maximum(counts, 1), np.nan)
    if len(means) < 2:
        return {"tasks": 0, "compared": 0, "first": []}
    table = np.stack(list(means.values()))
    flipped = np.flatnonzero(np.fmax.reduce(table) - np.fmin.reduce(table) > 0.5)
    ids = scored.names["task_id"].take(flipped)
    first = [
        {"task_id": id, "scores": {name: float(row[code]) for name, row in means.items() if not np.isnan(row[code])}}
        for id, code in sorted(zip(ids.to_pylist(), flipped.tolist(), strict=True))[:LISTED]
    ]
    return {"tasks": len(flipped), "compared": int(((~np.isnan(table)).sum(axis=0) > 1).sum()), "first": first}


def _spread(column: Array) -> dict[str, Any] | None:
    if not len(known := column[~np.isnan(column)]):
        return None
    median, high, edge = np.percentile(known, [50, 95, 99]).tolist()
    bins = np.histogram(np.minimum(known, edge), _BINS, (0, edge or 1))[0].tolist()
    sums = {"total": float(known.sum()), "mean": float(known.mean()), "median": median, "p95": high}
    return sums | {"max": float(known.max()), "histogram": {"up_to": edge or 1, "counts": bins}}


def all_scores(rows: Columns) -> dict[str, Any]:
    present, scored = rows.counts("encoding"), rows.scored()
    order = [name for name in ENCODINGS.bundled if name in present] + sorted(present.keys() - set(ENCODINGS.bundled))
    return _scores(rows) | {
        "by_encoding": {name: _scores(rows.where(rows.has("encoding", name))) for name in order},
        "by_source": _by_group(scored, "source"),
        "by_tag": _by_group(scored, "tags"),
        "flips": _flips(scored, order),
        "usage": {name: _spread(rows[name]) for name in ("prompt_tokens", "completion_tokens", "seconds")},
    }
