"""A short text that fits a regular expression. It may not, where that looks around or back, so it has to be tried."""

import re
from importlib import import_module
from typing import Any

_LONGEST = 1000
# The standard library has no public parser. This one has had its shape since Python 3.11.
_parser, _compiler = import_module("re._parser"), import_module("re._compiler")


def _text(nodes: Any, turn: int) -> str:
    made = ""
    for node in nodes:
        name, given = str(node[0]), node[1]
        if name == "LITERAL":
            made += chr(given)
        elif name in ("ANY", "IN", "NOT_LITERAL"):
            fits = _compiler.compile(_parser.SubPattern(_parser.State(), [node])).match
            usable = [char for char in "xyzXYZ123 " + "".join(map(chr, range(33, 127))) if fits(char)]
            made += usable[min(turn, len(usable) - 1)] if usable else ""
        elif name.endswith("_REPEAT"):
            made += _text(given[2], turn) * min(given[0], _LONGEST)
        elif name in ("SUBPATTERN", "BRANCH"):
            made += _text(given[3] if name == "SUBPATTERN" else given[1][0], turn)
    return made[: 10 * _LONGEST]


def matching(pattern: str, turn: int) -> str:
    """Another `turn` gives other characters, where the pattern leaves room."""
    try:
        return _text(_parser.parse(pattern), turn)
    except (re.error, RecursionError, OverflowError):
        return ""
