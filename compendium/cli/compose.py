"""Join tasks of one step into tasks of several."""

from argparse import ArgumentParser
from typing import Any

from compendium.cli.flags import add_dataset, add_output, listed
from compendium.cli.output import count, skips


def add_arguments(parser: ArgumentParser) -> None:
    add_dataset(parser)
    add_output(parser, "DATASET")
    parser.add_argument("--steps", type=int, metavar="N", help="tasks to join at a time, in their order (default: 2)")
    parser.add_argument("--tasks", type=listed, metavar="ID,…", help="make one task, of these")
    parser.add_argument("--success", choices=("mean", "final", "all"), help="how steps combine (default: mean)")
    parser.add_argument("--fresh", action="store_true", help="start a new conversation at each step")
    parser.add_argument(
        "--share-workspace", action="store_true", help="also join tasks that have one. Audit the result"
    )


def describe(result: dict[str, Any]) -> str:
    head = f"{count(result['specs'], 'spec')} of {result['steps']} steps in {result['dataset']}"
    return "\n".join([head, *skips(result["skipped"])])
