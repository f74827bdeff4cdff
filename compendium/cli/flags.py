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
        help="plain, boxed, json, xml, file, tool_call, source, or all, which leaves out source "
        "(default: an export's, or the first that carries the task)",
    )
    add_words(parser)


def add_grading(parser: ArgumentParser) -> None:
    code = parser.add_argument_group("for tasks that run code")
    code.add_argument("--sandbox", metavar="NAME", help="bubblewrap or docker (default: the first that works)")
    code.add_argument("--sandbox-image", metavar="IMAGE", help="for Docker: an image with Python 3.10 or later")
    judge = parser.add_argument_group("for tasks that need a judge")
    judge.add_argument("--judge-model", metavar="NAME")
    judge.add_argument("--judge-base-url", metavar="URL", help="an OpenAI-style endpoint")
    judge.add_argument("--judge-api-key-env", metavar="VAR", help="the key's variable (default: JUDGE_API_KEY)")
