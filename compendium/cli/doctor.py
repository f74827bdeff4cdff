"""Show what works on this machine."""

from argparse import ArgumentParser
from typing import Any


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--sandbox-image", metavar="IMAGE", help="the image to try Docker with")


def describe(result: dict[str, Any]) -> str:
    width = max(map(len, result["checks"]))
    return "\n".join(
        f"{name.ljust(width)}  {'ok' if check['works'] else 'NO'}  {check['detail']}"
        for name, check in result["checks"].items()
    )
