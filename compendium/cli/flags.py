"""Flags that several commands have."""

from argparse import ArgumentParser


def add_output(parser: ArgumentParser, name: str) -> None:
    parser.add_argument("-o", "--output", required=True, metavar=name, help="the folder or fsspec URL to write")
    parser.add_argument("-q", "--quiet", dest="progress", action="store_false", default=True, help="show no progress")


def add_dataset(parser: ArgumentParser) -> None:
    parser.add_argument("dataset", metavar="DATASET", help="a folder that `import` or `lower` wrote")


def add_words(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--words", metavar="FILE", help="a YAML file that replaces the sentences that ask for encodings"
    )


def add_encodings(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--encoding",
        metavar="A,B",
        help="plain, boxed, json, xml, file, source, or all, which leaves out source (default: an export's, or plain)",
    )
    add_words(parser)
