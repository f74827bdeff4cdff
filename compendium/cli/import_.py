"""Turn a corpus into a dataset of task specs."""

from argparse import ArgumentParser
from typing import Any

from compendium.cli.flags import add_output
from compendium.cli.output import count
from compendium.resources import bundled_importers


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("importer", metavar="IMPORTER", help=f"{', '.join(bundled_importers())}, or a recipe file")
    parser.add_argument(
        "source", metavar="SOURCE", help="a file, folder, glob or URL: JSONL, JSON, CSV, TSV, xlsx, Parquet, YAML"
    )
    add_output(parser, "DATASET")
    parser.add_argument("--limit", type=int, metavar="N", help="read only the first N rows")
    parser.add_argument("--name", help="the dataset's name, which also starts each id")
    parser.add_argument("--license", help="the corpus's licence, to record in each spec")
    parser.add_argument(
        "--data", metavar="FOLDER", help="where the files that rows refer to are (default: beside them)"
    )
    table = parser.add_argument_group("for the importer `table`")
    table.add_argument("--prompt", metavar="COL", help="the column, or dotted path, of the question")
    table.add_argument("--answer", metavar="COL", help="the column of the right answer")
    table.add_argument("--kind", choices=("number", "math", "choice", "text"), help="what the answer is")
    table.add_argument(
        "--choices", metavar="COL[,COL...]", help="one column that holds a list, or one column per option"
    )
    unclear = parser.add_argument_group("for a file that can be read in two ways")
    unclear.add_argument("--charset", metavar="NAME", help="its character set, such as cp1251")
    unclear.add_argument("--sheet", metavar="NAME", help="the workbook's sheet")
    unclear.add_argument("--decimal", choices=(".", ","), metavar=".|,", help="the decimal sign of its answers")
    unclear.add_argument("--gold-form", choices=("letter", "text", "index0", "index1"), help="how answers name options")


def describe(result: dict[str, Any]) -> str:
    made = f"{count(result['specs'], 'spec')} and {count(result['rejections'], 'rejection')}"
    lines = [f"{count(result['rows'], 'row')}: {made} in {result['dataset']}"]
    lines += [
        f"  {n:,} {reason}, such as {result['examples'][reason]}"
        for reason, n in result["rejections_by_reason"].items()
    ]
    return "\n".join(lines + [f"  note: {note}" for note in result["notes"]])
