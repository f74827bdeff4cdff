"""Write a dataset's tasks as Harbor directories or chat rollout configs."""

from argparse import ArgumentParser
from typing import Any

from compendium.cli.flags import add_dataset, add_encodings, add_output
from compendium.cli.output import count, skips


def add_arguments(parser: ArgumentParser) -> None:
    add_dataset(parser)
    add_output(parser, "DIR")
    parser.add_argument("--target", required=True, help="harbor or chat")
    add_encodings(parser)
    parser.add_argument(
        "--binding", metavar="NAME", help="files, simulator or sandbox (default: the cheapest that fits)"
    )
    parser.add_argument("--base-image", metavar="IMAGE", help="for Harbor: an image with bash and Python 3.10 or later")


def describe(result: dict[str, Any]) -> str:
    made = f"{count(result['lowerings'], result['target'] + ' task')} in {result['export']}"
    head = f"{count(result['specs'], 'spec')}: {made} ({', '.join(result['by_encoding'])})"
    return "\n".join([head, *skips(result["skipped"])])
