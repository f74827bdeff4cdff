"""Import, audit, tag, mix and publish, as compendium.yaml says. Only the stages whose inputs changed run."""

from argparse import SUPPRESS, ArgumentParser
from typing import Any

from compendium.cli.flags import add_quiet
from compendium.cli.output import count


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("file", nargs="?", default=SUPPRESS, metavar="FILE", help="(default: compendium.yaml)")
    parser.add_argument("--check", action="store_true", help="write nothing, and exit with 1 unless all is current")
    parser.add_argument("--update", action="store_true", help="pin the sources as they now are")
    add_quiet(parser)


def has_findings(result: dict[str, Any]) -> bool:
    return not result["current"]


def describe(result: dict[str, Any]) -> str:
    stages = {state: [name for name, was in result["stages"].items() if was == state] for state in ("built", "stale")}
    if not result["current"]:
        why = (
            f"these must run, and what follows them: {', '.join(stages['stale'])}"
            if stages["stale"]
            else "its lock file is not"
        )
        return f"{result['destination']} is not current, as {why}. Build it, with --update for a changed source."
    made = "{}, {} and {}".format(*(count(result[f"{noun}s"], noun) for noun in ("spec", "lowering", "rejection")))
    ran = (
        f"{len(stages['built']):,} of {count(len(result['stages']), 'stage')} ran"
        if stages["built"]
        else "all is current"
    )
    lines = [f"{made} in {result['destination']}: {ran}"]
    return "\n".join(
        [
            *lines,
            *(f"  note: {text}" for text in result["notes"]),
            *(f"  warning: {text}" for text in result["warnings"]),
        ]
    )
