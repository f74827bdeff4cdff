"""Run a model, the oracle or the null agent on tasks. The same command resumes a run."""

import json
from argparse import ArgumentParser, ArgumentTypeError
from typing import Any

from compendium.cli.flags import add_dataset, add_encodings, add_grading, add_output
from compendium.cli.output import outcome


def _json_object(text: str) -> dict[str, Any]:
    try:
        value = json.loads(text)
    except ValueError:
        value = None
    if not isinstance(value, dict):
        raise ArgumentTypeError("""give a JSON object, like '{"seed": 1}'""")
    return value


def add_arguments(parser: ArgumentParser) -> None:
    add_dataset(parser)
    add_output(parser, "RUN")
    parser.add_argument("--agent", choices=("chat", "oracle", "null"), help="default: chat, which needs a model")
    add_encodings(parser)
    parser.add_argument("-n", "--samples", type=int, metavar="N", help="attempts at each lowering (default: 1)")
    parser.add_argument("--limit", type=int, metavar="N", help="run only the first N tasks")
    parser.add_argument("--concurrency", type=int, metavar="N", help="attempts in flight (default: 64)")
    parser.add_argument("--engine", choices=("local",), help="where attempts run")
    model = parser.add_argument_group("the model")
    model.add_argument("--model", metavar="NAME")
    model.add_argument("--base-url", metavar="URL", help="an OpenAI-style endpoint, such as http://127.0.0.1:8000/v1")
    model.add_argument("--api-key-env", metavar="VAR", help="the variable that holds the key (default: OPENAI_API_KEY)")
    model.add_argument("--temperature", type=float, metavar="T")
    model.add_argument("--top-p", type=float, metavar="P")
    model.add_argument("--max-tokens", type=int, metavar="N", help="the most tokens in one reply")
    model.add_argument("--extra-body", type=_json_object, metavar="JSON", help="more fields for every request")
    model.add_argument("--timeout", type=float, metavar="SECONDS", help="for one request (default: 600)")
    model.add_argument("--retries", type=int, metavar="N", help="for one request (default: 7)")
    add_grading(parser)


def describe(result: dict[str, Any]) -> str:
    lines = outcome(result)
    if result["resumed"]:
        lines.append(f"  {result['resumed']:,} were done already")
    if result["statuses"]["infra_error"]:
        lines.append("  Run the same command again to make the infra_error attempts anew.")
        lines.append("  If only their grading failed, `compendium grade DATASET RUN` needs no call to the model.")
    return "\n".join(lines)
