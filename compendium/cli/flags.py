"""Flags that several commands have."""

from argparse import Action, ArgumentParser
from typing import Any


def listed(text: str) -> list[str]:
    return [word.strip() for word in text.split(",") if word.strip()]


def add_output(parser: ArgumentParser, name: str, required: bool = True) -> None:
    parser.add_argument("-o", "--output", required=required, metavar=name, help="the folder or fsspec URL to write")
    add_quiet(parser)


def add_quiet(parser: ArgumentParser) -> None:
    parser.add_argument("-q", "--quiet", dest="progress", action="store_false", default=True, help="show no progress")


def add_dataset(parser: ArgumentParser) -> None:
    parser.add_argument("dataset", metavar="DATASET", help="a folder or URL that holds a dataset or an export")


def add_words(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--words", metavar="FILE", help="a YAML file that replaces the sentences that ask for encodings"
    )


def add_encodings(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--encoding",
        metavar="A,B",
        help="plain, boxed, json, xml, file, tool_call, state, source, or all, which leaves out source "
        "(default: an export's, or the first that carries the task)",
    )
    about = "draw one encoding, a phrasing and an order of choices for each task. --encoding may weigh: plain=3,boxed"
    parser.add_argument("--vary", type=int, metavar="SEED", help=about)
    parser.add_argument("--epoch", type=int, metavar="N", help="another draw from the same seed (default: 0)")
    add_words(parser)


def add_sandbox(parser: ArgumentParser) -> Any:
    code = parser.add_argument_group("for tasks that run code or have an environment")
    code.add_argument("--sandbox", metavar="NAME", help="bubblewrap or docker (default: the first that works)")
    code.add_argument("--sandbox-image", metavar="IMAGE", help="for Docker: an image with Python 3.10 or later")
    return code


def add_grading(parser: ArgumentParser) -> None:
    code = add_sandbox(parser)
    code.add_argument(
        "--binding",
        metavar="NAME",
        help="none, provider, browser, files, simulator, sandbox, bubblewrap or docker (default: the cheapest)",
    )
    add_servers(code)
    parser.add_argument("--group-reward", metavar="NAME", help="advantage, normalized, majority or brevity")
    add_judge(parser)


def add_judge(parser: ArgumentParser) -> None:
    judge = parser.add_argument_group("for tasks that need a judge")
    judge.add_argument("--judge-model", metavar="NAME")
    judge.add_argument("--judge-base-url", metavar="URL", help="an OpenAI-style endpoint")
    judge.add_argument("--judge-api-key-env", metavar="VAR", help="the key's variable (default: JUDGE_API_KEY)")


class _Server(Action):
    def __call__(self, parser: ArgumentParser, namespace: Any, value: Any, option: str | None = None) -> None:
        name, _, url = value.partition("=")
        if not url or ":" in name:
            parser.error("argument --server: give NAME=URL")
        namespace.servers = getattr(namespace, "servers", {}) | {name: url}


def add_servers(parser: Any) -> None:
    about = "where a task's MCP or OpenEnv server is. It may be given several times"
    parser.add_argument("--server", dest="servers", action=_Server, metavar="NAME=URL", help=about)


def add_engine(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--engine", choices=("local", "ray"), help="this machine's cores (the default), or a Ray cluster"
    )
