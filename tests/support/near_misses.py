"""Wrong answers that are close to a mathematical gold."""

import re


def near_misses(gold):
    """Each number in turn made one larger, and the sign, an interval's end or a word changed."""
    for number in re.finditer(r"\d(?![\d.])", gold):
        yield f"{gold[: number.start()]}{(int(number[0]) + 1) % 10}{gold[number.end() :]}"
    if re.fullmatch(r"[\d.]+", gold):
        yield f"{gold} + 10^{{-12}}"
    if re.match(r"[1-9]|\\d?frac|[a-z] ", gold) and "pm" not in gold:
        yield f"-{gold}"
    if gold.endswith("]"):
        yield f"{gold[:-1]})"
    if not re.search(r"\d", gold):
        yield re.sub(r"[A-Za-z](?=\W*$)", "z", gold)
