"""Most words around mathematics are decoration. These are the ones that change what it says."""

from __future__ import annotations

from compendium.grading.maths.notation import Bare

# They turn a value into a family of values.
_FAMILIES = frozenset({"odd", "even", "prime", "multiple", "power", "divisor", "permutation", "cyclic"})
# As with a unit, one may be left out, and may not be swapped for another of its group.
_RIVALS = [
    frozenset(group.split())
    for group in (
        "increase decrease",
        "profit|gain loss",
        "north south east west",
        "left right down",
        "clockwise counterclockwise|anticlockwise",
    )
]
_NEEDED = frozenset(
    "ye no true false january february march april june july august september october november december".split()  # noqa: SIM905
)
_FILLER = frozenset(
    "a an the all any for every each about approximately exactly only at of to equal so thu therefore hence we it "  # noqa: SIM905
    "final answer just when where if and in".split()
)


def _stems(*groups: tuple[str, ...]) -> set[str]:
    return {word if word.endswith("ss") else word.removesuffix("s") for group in groups for word in group}


def words_agree(gold: Bare, answer: Bare, gold_is_number: bool) -> bool:
    """After a plain number, as in "5 odd numbers", a word only says what is counted."""
    if not (gold.before or gold.after or answer.before or answer.after):
        return True
    wanted, given = _stems(gold.before, gold.after), _stems(answer.before, answer.after)
    families = [_FAMILIES & _stems(side.before, () if gold_is_number else side.after) for side in (gold, answer)]
    if families[0] != families[1] or not wanted & _NEEDED <= given:
        return False
    for group in _RIVALS:
        ours, theirs = ({names for names in group if side & set(names.split("|"))} for side in (wanted, given))
        if ours and theirs and ours != theirs:
            return False
    leads = [_stems(side.before) - _FILLER for side in (gold, answer)]
    return not all(leads) or not leads[0].isdisjoint(given)
