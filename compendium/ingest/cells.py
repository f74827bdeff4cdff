"""Finds a column in a row, and reads a cell as the text that a person sees in it."""

import ast
import json
import math
import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from compendium.errors import CompendiumError


class _Missing:
    def __bool__(self) -> bool:
        return False


MISSING: Any = _Missing()


class WrittenFloat(float):
    """A JSON number that remembers its digits, which a float can lose."""

    __slots__ = ("digits",)
    digits: str

    def __new__(cls, digits: str) -> "WrittenFloat":
        number = super().__new__(cls, digits)
        number.digits = digits
        return number

    def __str__(self) -> str:
        return self.digits


class NumberCell(str):
    """The digits of a cell that a spreadsheet holds as a number. Its point is decimal in every country."""


@lru_cache(maxsize=4096)
def column_key(name: str) -> str:
    """Names that differ only in case or spacing have one key."""
    return re.sub(r"[\s_\-\ufeff\u200b]", "", unicodedata.normalize("NFKC", name).casefold())


def find_name(wanted: str, names: Iterable[str]) -> str | None:
    key = column_key(wanted)
    found = [name for name in names if column_key(name) == key]
    if len(found) > 1 and found.count(wanted) != 1:
        raise CompendiumError(f"{wanted!r} fits several columns ({', '.join(map(repr, found))}). Rename one of them.")
    return wanted if wanted in found else next(iter(found), None)


def lookup(value: Any, path: str) -> Any:
    """The cell at a column name or dotted path, or `MISSING`. A name applied to a list applies to each item."""
    if type(value) is dict and path in value:
        return value[path]
    value = structure(value)
    if isinstance(value, list):
        index, _, rest = path.partition(".")
        if index.isdecimal():
            item = value[int(index)] if int(index) < len(value) else MISSING
            return lookup(item, rest) if rest else item
        items = [lookup(item, path) for item in value]
        return items if items and MISSING not in items else MISSING
    if not isinstance(value, dict):
        return MISSING
    if path in value:
        return value[path]
    for head, rest in splits(path):
        if (name := find_name(head, value)) is not None:
            return lookup(value[name], rest) if rest else value[name]
    return MISSING


def splits(path: str) -> list[tuple[str, str]]:
    """The ways to cut `path` into a column and a path inside it. A column's own name may hold dots."""
    parts = path.split(".")
    return [(".".join(parts[:at]), ".".join(parts[at:])) for at in range(len(parts), 0, -1)]


def structure(cell: Any) -> Any:
    """The list or object that a cell spells in JSON or Python; any other cell as it is."""
    if not isinstance(cell, str) or not cell.lstrip().startswith(("[", "{")):
        return cell
    try:
        return json.loads(cell, parse_float=WrittenFloat)
    except (ValueError, RecursionError):
        pass
    # NumPy prints ['a' 'b'], which Python would read as ['ab'].
    spelled = re.sub(
        r"""("(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')(\s+(?=["']))?""", lambda s: s[1] + "," * bool(s[2]), cell
    )
    try:
        parsed = ast.literal_eval(spelled.strip())
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        return cell
    return parsed if isinstance(parsed, list | dict) else cell


def cell_text(cell: Any) -> str:
    """One value as text: empty for a null. Raises `ValueError` for a list or an object."""
    if isinstance(cell, str):
        if "\r" in cell:
            cell = cell.replace("\r\n", "\n").replace("\r", "\n")
        return str(cell if cell.isascii() else unicodedata.normalize("NFC", cell)).strip().strip("\0")
    if cell is None or cell is MISSING or (isinstance(cell, float) and math.isnan(cell)):
        return ""
    if isinstance(cell, bool):
        return "true" if cell else "false"
    if isinstance(cell, list | tuple | dict | bytes):
        what = {dict: "an object", bytes: "binary data"}.get(type(cell), "a list")
        raise ValueError(f"is {what}, where one value is needed; name the part of it with a dotted path")
    return str(cell)


def slug(words: str) -> str:
    plain = unicodedata.normalize("NFKD", words).encode("ascii", "ignore").decode()
    return re.sub("[^a-z0-9]+", "-", plain.lower()).strip("-")
