"""Reads a gold number. `1,234` means different things in different countries, so the rest of its column decides."""

import re
from collections.abc import Callable, Iterable
from decimal import Decimal

from compendium.errors import clip
from compendium.grading.markup import fold, undress
from compendium.grading.numerals import MAX_DIGITS, numerals, respell
from compendium.ingest.rejected import Rejected

_CELL = re.compile(
    r"([-+]?) ?(?:[$€£¥₹] ?)?([-+]?)(\d(?:[\d.,' ]*\d)?|[.,]\d+)([eE][-+]?\d{1,3})?\.?( ?[$€£¥₹%°]| [^\W\d]+)?"
)
_SPELLINGS = {
    ".": re.compile(r"(?:\d*|[1-9]\d{0,2}([,' ])\d{3}(?:\1\d{3})*|[1-9]\d?(?:,\d\d)+,\d{3})(?:\.\d+)?"),
    ",": re.compile(r"(?:\d*|[1-9]\d{0,2}([.' ])\d{3}(?:\1\d{3})*)(?:,\d+)?"),
}
_PLAIN = re.compile(r"-?[0-9]{1,100}")
_ROUNDED = re.compile(r"-?\d[.,]\d{5}E\+(?:1[1-9]|[2-9]\d)")
_UNIT = re.compile(r"(?!.*\b(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)\b)[ %°]*(?:[^\W\d][^\d]*)?\.?", re.I)
_HINTS = {
    r"\d{4}-\d\d-\d\d|\d+[- ][A-Za-z]{3}$": "if a spreadsheet made a date of a fraction, format the column as text",
    r"\([\d.,$ ]+\)$|[\d.,]+-$": "if it is negative, write it with a leading minus",
}


def _readings(digits: str) -> dict[str, str]:
    """`digits` as a plain decimal, under each decimal sign that can explain it."""
    return {
        sign: re.sub(rf"[^\d{sign}]", "", digits).replace(sign, ".")
        for sign, spelling in _SPELLINGS.items()
        if spelling.fullmatch(digits)
    }


def decimal_signs(golds: Iterable[str]) -> set[str]:
    """The decimal signs that a column's values prove to be in use."""
    cells = (_CELL.fullmatch(fold(gold)) for gold in golds)
    readings = (_readings(cell[3]) for cell in cells if cell)
    return {sign for reading in readings if len(reading) == 1 for sign in reading}


def number_gold(gold: str, decimal_sign: Callable[[str], str]) -> str:
    """`gold` in one spelling. `decimal_sign` is asked only when the answer depends on it."""
    if _PLAIN.fullmatch(gold):
        return gold
    if _ROUNDED.fullmatch(gold):
        raise Rejected(
            "unparseable_gold", f"{gold!r} is how a spreadsheet rounds a long number; write it out, or with a small e"
        )
    cell = _CELL.fullmatch(fold(gold)) if len(gold) < MAX_DIGITS else None
    if cell is None:
        return _written_out(gold)
    readings = _readings(cell[3])
    if len(set(readings.values())) > 1 or list(readings) == [","]:
        readings = {sign: text for sign, text in readings.items() if sign == decimal_sign(gold)}
    if not readings:
        raise Rejected(
            "unparseable_gold", f"{clip(gold)!r} is not one number; if its comma is decimal, give --decimal ,"
        )
    number = f"{Decimal(next(iter(readings.values())) + (cell[4] or '')):f}"
    number = number.rstrip("0").rstrip(".") if "." in number else number
    unit = cell[5] if cell[5] and cell[5][-1].isalpha() else ""
    return _written_out(("-" if "-" in cell[1] + cell[2] else "") + number + unit)


def _written_out(gold: str) -> str:
    """A gold is held to more than a reply is: "(5)" may be a negative amount, and "2-Jan" a mangled fraction."""
    text = respell(undress(gold[: 2 * MAX_DIGITS]))
    if re.fullmatch(r"-?[\d.,]+[KMB]", text):
        raise Rejected(
            "unparseable_gold", f"the last letter of {gold!r} may be a unit or a scale; write the number out"
        )
    found = list(numerals(text))
    if len(found) != 1 or text[: found[0].start].strip("$€£¥₹ ") or not _UNIT.fullmatch(text, found[0].end):
        hint = next((f"; {hint}" for pattern, hint in _HINTS.items() if re.match(pattern, gold)), "")
        raise Rejected("unparseable_gold", f"{clip(gold)!r} is not one number{hint}")
    return gold
