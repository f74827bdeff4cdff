"""Serve a task's tools over MCP."""

from argparse import ArgumentParser
from typing import Any

from compendium.cli.flags import add_dataset, add_servers


def add_arguments(parser: ArgumentParser) -> None:
    add_dataset(parser)
    parser.add_argument("--mcp", required=True, metavar="TASK", help="the task's id or source row")
    parser.add_argument(
        "--port", type=int, metavar="N", help="serve HTTP on loopback, and not stdio (0: any free port)"
    )
    add_servers(parser)


def describe(result: dict[str, Any]) -> str:
    return ""  # Standard output is the protocol's.
