"""The command line. Each command's file declares its flags and words its result; the work is one public function.

Nothing heavy is imported until a command runs.
"""

import argparse
import json
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, redirect_stdout
from importlib import import_module
from typing import NoReturn

import compendium
from compendium.cli.output import printable
from compendium.errors import CompendiumError
from compendium.process import lasting_objects, own_this_process

# A command's name, its file here, and its function in `compendium`.
_COMMANDS = {
    "import": ("import_", "import_corpus"),
    "sample": ("sample", "sample"),
    "audit": ("audit", "audit"),
    "tag": ("tag", "tag"),
    "mix": ("mix", "mix"),
    "compose": ("compose", "compose"),
    "lower": ("lower", "lower"),
    "run": ("run", "run"),
    "shell": ("shell", "shell"),
    "grade": ("grade", "grade"),
    "report": ("report", "report"),
    "show": ("show", "show"),
    "view": ("view", "view"),
    "publish": ("publish", "publish"),
    "build": ("build", "build"),
    "transcripts": ("transcripts", "transcripts"),
    "serve": ("serve", "serve"),
    "doctor": ("doctor", "doctor"),
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise CompendiumError(f"{message}. See `{self.prog} --help`.")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="compendium", description="Write a task once; every lowering gives the same verdict.")
    parser.add_argument("--version", action="version", version=f"compendium {compendium.__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, (file, _) in _COMMANDS.items():
        module = import_module(f"compendium.cli.{file}")
        # Flags that are not given are not passed, so each default is written once: in the function.
        command = commands.add_parser(
            name,
            help=module.__doc__,
            description=module.__doc__,
            argument_default=argparse.SUPPRESS,
            allow_abbrev=False,
        )
        module.add_arguments(command)
        command.add_argument("--json", action="store_true", help="print the result as one JSON object")
    return parser


@contextmanager
def _ray_kept_off_stdout() -> Iterator[None]:
    """Until it is shut down, a thread of Ray's prints its news, such as a node's death, where the result goes."""
    with redirect_stdout(sys.stderr):
        try:
            yield
        finally:
            if ray := sys.modules.get("ray"):
                ray.shutdown()


def _dispatch(argv: Sequence[str] | None) -> int:
    known, unknown = _parser().parse_known_args(argv)
    if unknown:
        raise CompendiumError(f"unrecognized arguments: {' '.join(unknown)}. See `compendium {known.command} --help`.")
    arguments = vars(known)
    (file, function), as_json = _COMMANDS[arguments.pop("command")], arguments.pop("json", False)
    with lasting_objects():
        work = getattr(compendium, function)  # This imports its modules.
    with _ray_kept_off_stdout() if arguments.get("engine") == "ray" else nullcontext():
        result = work(*arguments.pop("each", ()), **arguments)
    command = import_module(f"compendium.cli.{file}")
    if text := json.dumps(result, indent=2) if as_json else printable(command.describe(result)):
        print(text, flush=True)
    has_findings = hasattr(command, "has_findings") and command.has_findings(result)
    return 1 if has_findings or result.get("statuses", {}).get("infra_error") else 0


def main(argv: Sequence[str] | None = None) -> int:
    own_this_process()
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    try:
        return _dispatch(argv)
    except BrokenPipeError:  # As in `compendium show … | head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except CompendiumError as error:
        problem = str(error)
    except OSError as error:
        problem = f"{error.filename or 'A file'}: {error.strerror or error}. Check the disk's space and your access."
    except KeyboardInterrupt:
        print(
            "compendium: interrupted. The same command resumes it, or starts it again.",
            file=sys.stderr,
        )
        return 130
    print(f"compendium: {printable(problem)}", file=sys.stderr)
    return 2
