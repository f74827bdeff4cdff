"""Import the same few rows of many corpora, with a ledger of what became of each."""

from argparse import ArgumentParser
from typing import Any

from compendium.cli.flags import add_output
from compendium.cli.output import count


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("each", nargs="+", metavar="SOURCE", help="hf://OWNER/NAME[@REVISION], a file, folder or URL")
    add_output(parser, "DATASET")
    parser.add_argument("-n", "--rows", type=int, metavar="N", help="how many rows of each (default: 10)")
    parser.add_argument("--importer", metavar="IMPORTER", help="a bundled name or a recipe file (default: auto)")
    parser.add_argument("--seed", type=int, metavar="N", help="picks other rows (default: 0)")
    parser.add_argument("--config", metavar="NAME", help="of each corpus on the Hub")
    parser.add_argument("--split", metavar="NAME", help="of each corpus on the Hub (default: train, or the first)")


def describe(result: dict[str, Any]) -> str:
    lines = [f"{count(result['specs'], 'spec')} and the ledger in {result['dataset']}"]
    for name, about in result["corpora"].items():
        counts = ", ".join(f"{number:,} {outcome}" for outcome, number in about["rows"].items())
        lines.append(f"  {name}: {counts}" + (f" ({about['example']})" if about["example"] else ""))
    return "\n".join(lines)
