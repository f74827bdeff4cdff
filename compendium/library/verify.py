"""Grades one reply against one gold. It loads the grader alone, so its first call is quick."""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from math import isnan
from typing import Any, Literal

from compendium.errors import CompendiumError, clip
from compendium.grading.encodings import ENCODINGS, can_write
from compendium.grading.grader import Grader
from compendium.grading.registry import RegistryError
from compendium.grading.reply import Decoded, Reply
from compendium.grading.verdict import Status, Verdict

Gold = str | int | float
ShortKind = Literal["math", "number", "choice", "text"]


class Checked(Verdict):
    """A verdict that is true if the reply is right. As a float it is the reward, and 0 for no answer."""

    __slots__ = ()

    def __bool__(self) -> bool:
        return self.reward == 1

    def __float__(self) -> float:
        return self.reward or 0.0


def _letters(gold: str, choices: tuple[str, ...]) -> str:
    from compendium.grading.verifiers.choice import LETTERS

    if gold in choices and gold not in LETTERS[: len(choices)]:
        return LETTERS[choices.index(gold)]
    return gold


def _golds(gold: Any) -> tuple[str, ...]:
    """Return the golds as texts. A missing cell of a table must not become the gold "None" or "nan"."""
    gold = gold.tolist() if hasattr(gold, "tolist") else gold
    is_several = isinstance(gold, Iterable) and not isinstance(gold, str | bytes | Mapping)
    golds = tuple(gold) if is_several else (gold,)
    for one in golds:
        is_missing = (
            one is None or type(one).__name__ in ("NAType", "NaTType") or (isinstance(one, float) and isnan(one))
        )
        if is_missing or isinstance(one, bytes | Mapping):
            raise CompendiumError(f"The gold {clip(repr(one))} is no answer. Give a text or a number.")
    return tuple(map(str, golds))


def _settings(kind: str, golds: tuple[str, ...], choices: tuple[str, ...], given: dict[str, Any]) -> dict[str, Any]:
    if kind not in ("math", "number", "choice", "text"):
        raise CompendiumError(f"kind is math, number, choice or text, not {kind!r}. For others, make a Task.")
    if not golds or not all(gold.strip() for gold in golds):
        raise CompendiumError("The gold is empty. Give the right answer.")
    if (kind == "choice") != bool(choices):
        raise CompendiumError('kind="choice" and `choices` go together. Give both, with the text of each option.')
    if kind == "choice":
        return {"expected": ",".join(_letters(gold, choices) for gold in golds), "options": choices, **given}
    return {"expected": golds[0], **({"alternatives": golds[1:]} if golds[1:] else {}), **given}


@lru_cache(maxsize=64)
def _encodings(encoding: str, kind: str) -> list[str]:
    """Return those of "a/b" that carry this kind of answer."""
    try:
        names = [name for name in encoding.split("/") if kind in ENCODINGS[name].kinds]
    except RegistryError as error:
        raise CompendiumError(f"encoding: {error}") from None
    if not names or "file" in names:
        raise CompendiumError(f"The encoding {encoding} carries no {kind} answer in a reply. Give plain or boxed.")
    return names


def _encoding_of(reply: Reply, gold: str, kind: str, asked: str | None) -> str:
    """Return the one encoding to read. The task alone chooses among those asked for, as it does in every command."""
    if asked is None:
        return "boxed" if isinstance(ENCODINGS["boxed"].decode(reply, kind), Decoded) else "plain"
    *earlier, last = _encodings(asked, kind)
    return next((name for name in earlier if can_write(ENCODINGS[name], gold, kind)), last)


def verify(
    reply: str,
    gold: Gold | Sequence[Gold],
    *,
    kind: ShortKind = "math",
    encoding: str | None = None,
    question: str = "",
    choices: Sequence[str] = (),
    **settings: Any,
) -> Checked:
    """Return the verdict that a task with this gold gives this reply. Any thread may call it.

    With no `encoding`, a reply that has a box is read as `boxed`, and any other as `plain`. As in every command,
    `boxed/plain` is the first of the two that fits the task, whatever the reply holds.

    A list of golds has those that are as right, or for `choice` all that must be named. `settings` are the verifier's,
    such as `tolerance`.

    A gold that cannot be read raises `CompendiumError`, and so does any other fault, so that none becomes a score.
    """
    if not isinstance(reply, str) or gold is None:
        raise CompendiumError("Give the reply as text, and then the gold.")
    given = _settings(kind, _golds(gold), tuple(map(str, choices)), settings)
    said = Reply(reply)
    read_as = _encoding_of(said, given["expected"], kind, encoding)
    verdict = Grader(kind, read_as, kind, 1, given, None, question).grade(said)
    if verdict.status is Status.INVALID_TASK or verdict.status is Status.INFRA_ERROR:
        raise CompendiumError(f"The gold {clip(gold)!r} cannot be graded as {kind}: {verdict.detail.rstrip('.')}.")
    return Checked._make(verdict)
