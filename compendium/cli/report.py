"""Report the scores of runs."""

from argparse import ArgumentParser
from typing import Any

from compendium.cli.output import count, share, table

_COUNTED = {
    "right_in_other_encoding": "No answer in the encoding asked for, but right in another",
    "malformed_envelope": "Decoded from an envelope that was not well formed",
}


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "each", nargs="+", metavar="RUN", help="a folder that `run` or `grade` wrote, or a Harbor job's"
    )


def _run(run: dict[str, Any]) -> str:
    ks = list(run["pass_at_k"])
    ks = ks if len(ks) <= 3 else [ks[0], ks[len(ks) // 2], ks[-1]]
    rows = [["encoding", "score", "95% interval", *(f"pass@{k}" for k in ks), "majority", *run["statuses"]]]
    groups = run["by_encoding"] | ({"all": run} if len(run["by_encoding"]) != 1 else {})
    for name, scores in groups.items():
        interval = " to ".join(map(share, scores["interval"])) if scores["interval"] else "-"
        passes = [share(scores["pass_at_k"].get(k)) for k in ks]
        statuses = [f"{number:,}" for number in scores["statuses"].values()]
        rows.append([name, share(scores["score"]), interval, *passes, share(scores["majority_vote"]), *statuses])
    by = f"{run['agent']} on " if run["agent"] else ""
    lines = [f"{run['run']}: {by}{run['dataset']}, {count(run['tasks'], 'task')}, {count(run['attempts'], 'attempt')}"]
    if not run["finished"]:
        lines.append(f"UNFINISHED: {run['planned']:,} attempts are planned. Run the same command again to resume it.")
    lines += table(rows)
    if failures := [f"{number:,} {reason}" for reason, number in run["reasons"].items() if reason != "correct"]:
        lines.append(f"Not passed: {', '.join(failures)}.")
    for name, metric in run["metrics"].items():
        if name in _COUNTED:
            lines += [f"{_COUNTED[name]}: {metric['sum']:,.0f}."] if metric["sum"] else []
        else:
            lines.append(f"{name}: mean {share(metric['mean'])} over {count(metric['count'], 'attempt')}.")
    if run["truncated"]:
        lines.append(f"Cut at the token limit: {run['truncated']:,}.")
    return "\n".join(lines)


def describe(result: dict[str, Any]) -> str:
    return "\n\n".join(map(_run, result["runs"]))
