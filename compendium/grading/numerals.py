"""Finds the numbers in a line of undecorated text, and their exact values."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator
from fractions import Fraction
from typing import NamedTuple

MAX_DIGITS = 4_000
"""Below the length at which Python refuses to convert between text and integers."""

_DIGITS = r"(?:[1-9]\d{0,2}(?:,\d{3}){1,99}|[1-9]\d?(?:,\d\d){1,9},\d{3}|[1-9]\d{0,2}(?:[ ']\d{3}){1,99})(?!\d|,\d)|\d+"
_DECIMAL = rf"(?:(?:{_DIGITS})(?:\.\d+)?|(?<![\w.])\.\d+)"
_POWER = r"\^ ?(?:\{ ?[-+]?\d+ ?\}|\([-+]?\d+\)|[-+]?\d+)(?![.,]\d)"
_REPEATING = r"(?P<repeating>\d*\.\d*)\\overline\{(?P<period>\d+)\}"
_WHOLE_PART = r"(?P<whole>\d+)(?: and | ?(?=\\)| (?=\d+/))"
_LATEX_FRACTION = (
    rf"\\frac ?(?:\{{ ?(?P<top>-?{_DECIMAL}) ?\}}|(?P<top1>\d)) ?(?:\{{ ?(?P<bottom>-?{_DECIMAL}) ?\}}|(?P<bottom1>\d))"
)
_SLASH_FRACTION = rf"(?P<over>{_DECIMAL}) ?/ ?(?P<under>-?{_DECIMAL})"
_SCALED = rf"(?P<base>{_DECIMAL})(?:[eE](?P<exponent>[-+]?\d+)| ?[x*] ?10(?P<tens>{_POWER})|(?P<power>{_POWER})|:00\b)?"
_NUMERAL = re.compile(rf"{_REPEATING}|(?:{_WHOLE_PART})?(?:{_LATEX_FRACTION}|{_SLASH_FRACTION})|{_SCALED}")
_NAME = re.compile(r"(?<![\w\\])(?!USD|EUR|Rs|x$)[A-Za-z]{1,10}(?:_\{?)?$")
_SCALES = {"hundred": 10**2, "thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
_SCALES |= {"lakh": 10**5, "crore": 10**7, "bn": 10**9}
_SCALE = re.compile(rf"(?i: ?({'|'.join(_SCALES)})s?\b)|(k|M|B)\b")
_SUFFIXES = {"k": 10**3, "M": 10**6, "B": 10**9}
_SIGN = re.compile(r"(?:(?<![\w)}%])-|(?:^|[=:(\[{≈] ?|\bis )- |\b(?:negative|minus) )(?:[$€£¥₹] ?)?$", re.IGNORECASE)
_SUPERSCRIPTS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻", "0123456789-")
_UNIT_POWER = re.compile(r"(?<=[A-Za-z]) ?\^ ?(?:\{ ?-?\d ?\}|-?\d)|\^ ?\{? ?\\circ ?\}?|\^\{?(?:st|nd|rd|th)\b\}?")
_RESPELLINGS = [
    (re.compile(r"\{,\}"), ","),
    (re.compile(r"\\[dtc]frac"), r"\\frac"),
    (re.compile(r"\\times\b|\\times(?=\d)|\\cdot|[×·⋅]"), "*"),
    (re.compile(r"\\div|[÷⁄]"), "/"),
    (re.compile(r"\\approx"), "≈"),
    (re.compile(r"(?<=\d) ?\*\* ?(?=[-\d])"), "^"),
    (re.compile(r"<<[^<>]*=[^<>]*>>"), ""),  # A calculator's note.
    (_UNIT_POWER, " "),
]
_SMALL = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen"
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
WORDS = {word: value for value, word in enumerate(f"{_SMALL} seventeen eighteen nineteen".split())} | {
    word: 10 * value for value, word in enumerate(_TENS.split(), 2)
}


class Numeral(NamedTuple):
    value: Fraction | None
    """None for a division by zero, or a number too large to write out."""
    start: int
    end: int
    is_fraction: bool


def respell(text: str) -> str:
    """`text` with one spelling for each sign that numbers are written with."""
    if not text.isascii():
        text = re.sub("[⁰¹²³⁴-⁹⁻]+", lambda run: "^" + run[0].translate(_SUPERSCRIPTS), text)
        text = re.sub("(-?)([¼-¾⅐-⅞])", lambda part: (part[1] or " ") + unicodedata.normalize("NFKC", part[2]), text)
    for pattern, replacement in _RESPELLINGS:
        text = pattern.sub(replacement, text)
    return " ".join(text.split())


def _decimal(digits: str) -> Fraction:
    if len(digits) > MAX_DIGITS:
        raise OverflowError
    return Fraction(re.sub("[, ']", "", digits))


def _raised(base: Fraction, power: str) -> Fraction:
    exponent = int(_decimal(power.strip("^{}() ")))
    if abs(exponent) * max(base.numerator, base.denominator).bit_length() > 3 * MAX_DIGITS:
        raise OverflowError
    return base**exponent


def _value(part: re.Match[str]) -> Fraction:
    if part["period"]:
        places = len(part["repeating"].partition(".")[2])
        tail = _decimal(part["period"]) / (10 ** len(part["period"]) - 1) / 10**places
        return _decimal(f"0{part['repeating']}0") + Fraction(tail)
    if part["base"] is None:
        top, bottom = part["top"] or part["top1"] or part["over"], part["bottom"] or part["bottom1"] or part["under"]
        return _decimal(part["whole"] or "0") + _decimal(top) / _decimal(bottom)
    base = _decimal(part["base"])
    if tens := part["exponent"] or part["tens"]:
        return base * _raised(Fraction(10), tens)
    return _raised(base, part["power"]) if part["power"] else base


def numerals(text: str) -> Iterator[Numeral]:
    """Each number in respelled `text`. Digits that are part of a name (CO2, x_1) are not numbers."""
    for part in _NUMERAL.finditer(text):
        start, end = part.span()
        if text[start] != "\\" and _NAME.search(text, max(0, start - 12), start):
            continue
        factor = 1
        if sign := _SIGN.search(text, max(0, start - 12), start):
            factor, start = -1, sign.start() + max(sign[0].find("-"), 0)
        while scale := _SCALE.match(text, end):
            factor, end = factor * (_SUFFIXES.get(scale[2]) or _SCALES[scale[1].lower()]), scale.end()
        try:
            value: Fraction | None = factor * _value(part)
        except (OverflowError, ZeroDivisionError):
            value = None
        if value and max(abs(value.numerator), value.denominator).bit_length() > 3.4 * MAX_DIGITS:
            value = None
        yield Numeral(value, start, end, part["base"] is None)


def spelled_out(text: str) -> Fraction | None:
    """The value of a text that is an English whole number and nothing else, such as "two hundred and five"."""
    words = [word for word in re.split(r"[ -]", text.lower().strip(" .!")) if word]
    sign = -1 if len(words) > 1 and words[0] in ("negative", "minus") else 1
    words = words[sign < 0 :]
    total, group, room = 0, 0, 100  # `room` is what the next word must stay below: "five six" is no number.
    for at, word in enumerate(words):
        if word in WORDS and WORDS[word] < room:
            group, room = group + WORDS[word], 10 if WORDS[word] >= 20 else 0
        elif word == "hundred" and 0 < group < 100:
            group, room = group * 100, 100
        elif word in _SCALES and group:
            total, group, room = total + group * _SCALES[word], 0, 100
        elif not (word == "and" and at and words[at - 1] in _SCALES):
            return None
    return Fraction(sign * (total + group)) if words else None
