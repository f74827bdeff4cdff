"""From the texts of a gold and an answer to whether they are the same."""

from __future__ import annotations

from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

from compendium.grading.maths.notation import NotMath, bare
from compendium.grading.maths.objects import SCALARS, Arithmetic, Comparison, normal
from compendium.grading.maths.parser import Node, parse, walk
from compendium.grading.numerals import spelled_out


class Reading(NamedTuple):
    math: str
    units: frozenset[str]
    node: Node
    """Empty for an answer that is all words."""


@lru_cache(maxsize=1024)
def read_gold(gold: str) -> Reading:
    """Raises `NotMath`."""
    math, units = bare(gold)
    if not math and not any(map(str.isalpha, gold)):
        raise NotMath("not_math")
    # In "Quadrant II" the letters are no product.
    is_words = not math or (math.isalpha() and math.isascii() and any(len(word) > 3 for word in gold.split()[:-1]))
    return Reading(math, units, () if is_words else normal(parse(math)))


def read_answer(answer: str, gold: Reading) -> Reading:
    """The gold settles what notation leaves open: whether `m` is a metre, and whether `1,234` is a list."""
    math, units = bare(answer, frozenset(node[1] for node in walk(gold.node) if node[0] == "sym"))
    if not math and (number := spelled_out(answer)) is not None:
        math = str(number)
    return Reading(math, units, normal(parse(math, commas_group=gold.node[0] not in ("list", "set", "seq"))))


def same(gold: Reading, answer: Reading, arithmetic: Arithmetic, ordered: bool) -> bool:
    """A unit may be left out, and may not be another. Raises `NotMath`."""
    if gold.units and answer.units and gold.units.isdisjoint(answer.units):
        return False
    comparison = Comparison(arithmetic, ordered)
    if comparison.same(gold.node, answer.node):
        return True
    if gold.units ^ answer.units == {"%"} and {gold.node[0], answer.node[0]} <= SCALARS:  # 50% is also 1/2.
        hundredth = ("num", Fraction(1, 100))
        return comparison.same(*(("mul", side.node, hundredth) if side.units else side.node for side in (gold, answer)))
    return False
