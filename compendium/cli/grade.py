"""Grade replies that were made elsewhere."""

from argparse import ArgumentParser
from typing import Any

from compendium.cli.flags import add_dataset, add_output
from compendium.cli.output import outcome


def add_arguments(parser: ArgumentParser) -> None:
    add_dataset(parser)
    parser.add_argument(
        "responses", metavar="RESPONSES", help="JSONL with task_id or source_row, encoding and response"
    )
    add_output(parser, "RUN")
    parser.add_argument("--encoding", metavar="NAME", help="for the lines that name none")


def describe(result: dict[str, Any]) -> str:
    return "\n".join(outcome(result))
