"""The answer is a list of tool calls, `[{"name": …, "arguments": {…}}]`. None is carried out.

An expected value, at any depth, may be `{"$one_of": [values], "$optional": true}`. With `"$any_text": true` its
values are only examples, and any text that is not empty fits.
"""

from __future__ import annotations

import json
import re
from dataclasses import dataclass
from typing import Any, ClassVar

from compendium.grading.context import Context
from compendium.grading.values import same_scalar, shallow
from compendium.grading.verdict import Verdict, judged

ONE_OF, OPTIONAL, ANY_TEXT = "$one_of", "$optional", "$any_text"
# A sign that is part of a number, a formula or a time zone stays.
_LOOSE = re.compile(
    r"[,_]|[./](?!\d)|(?<!\d)\*|\*(?!\d)|(?<=[a-z]{2})(?<!utc)(?<!gmt)-|-(?=[a-z]{2})|-$",
)


def _loosened(text: str) -> str:
    return _LOOSE.sub("", "".join(text.casefold().split()).replace("**", "^").replace("'", '"')) or text


def _is_choice(pattern: Any) -> bool:
    return isinstance(pattern, dict) and ONE_OF in pattern


def _is_optional(pattern: Any) -> bool:
    return _is_choice(pattern) and bool(pattern.get(OPTIONAL))


def example(pattern: Any) -> Any:
    """A value that fits `pattern`."""
    if _is_choice(pattern):
        return example(pattern[ONE_OF][0])
    if isinstance(pattern, dict):
        return {name: example(member) for name, member in pattern.items() if not _is_optional(member)}
    return [example(item) for item in pattern] if isinstance(pattern, list | tuple) else pattern


def _call(given: Any) -> dict[str, Any]:
    """Raises `ValueError`."""
    if not isinstance(given, dict) or not isinstance(given.get("name"), str) or given.keys() - {"name", "arguments"}:
        raise ValueError("a call has a name and arguments")
    arguments = given.get("arguments", {})
    arguments = json.loads(arguments) if isinstance(arguments, str) else arguments
    if not isinstance(arguments, dict):
        raise ValueError("a call's arguments are an object")
    return {"name": given["name"], "arguments": shallow(arguments)}


def read_calls(answer: str) -> list[dict[str, Any]]:
    """Raises `ValueError`."""
    given = json.loads(answer, strict=False)
    return [_call(call) for call in (given if isinstance(given, list) else [given])]


def _has_matching(fits: list[list[int]]) -> bool:
    """Whether each expected call can have a call of its own. Taking the first that fits could miss one."""
    owner: dict[int, int] = {}

    def place(expected: int, tried: set[int]) -> bool:
        for call in fits[expected]:
            if call not in tried:
                tried.add(call)
                if call not in owner or place(owner[call], tried):
                    owner[call] = expected
                    return True
        return False

    return all(place(expected, set()) for expected in range(len(fits)))


@dataclass(frozen=True)
class Action:
    calls: tuple[dict[str, Any], ...]
    """With none, the right answer is to make no call."""
    ordered: bool = False
    loose_text: bool = False
    """Texts match whatever their case, spacing and punctuation."""
    strict_items: bool = False
    """In a list, 1 is not 1.0. BFCL's own checker has this fault."""

    version: ClassVar[int] = 1
    kinds: ClassVar[tuple[str, ...]] = ("action",)

    def __post_init__(self) -> None:
        try:
            for call in self.calls:
                example(_call(call))
        except (LookupError, TypeError):
            raise ValueError(f"{ONE_OF} needs a list of at least one value") from None

    def _fits(self, pattern: Any, value: Any) -> bool:
        if _is_choice(pattern):
            if pattern.get(ANY_TEXT):
                return isinstance(value, str) and bool(value.strip())
            return any(self._fits(choice, value) for choice in pattern[ONE_OF])
        if isinstance(pattern, dict):
            return (
                isinstance(value, dict)
                and value.keys() <= pattern.keys()
                and all(self._fits(p, value[name]) if name in value else _is_optional(p) for name, p in pattern.items())
            )
        if isinstance(pattern, list | tuple):
            if (
                self.strict_items
                and isinstance(value, list)
                and (float, int) in zip(map(type, pattern), map(type, value), strict=False)
            ):
                return False
            return isinstance(value, list) and len(value) == len(pattern) and all(map(self._fits, pattern, value))
        if self.loose_text and isinstance(pattern, str) and isinstance(value, str):
            return _loosened(pattern) == _loosened(value)
        return same_scalar(pattern, value)

    def verify(self, answer: str, context: Context) -> Verdict:
        try:
            calls = read_calls(answer)
            spelled = [json.dumps(call, sort_keys=True) for call in calls]
        except (ValueError, RecursionError) as error:
            return judged(False, wrong="malformed_call", detail=str(error)[:200])
        vote = f"[{', '.join(spelled if self.ordered else sorted(spelled))}]"[:2000]
        if len(calls) != len(self.calls):
            return judged(False, vote, "wrong_number_of_calls")
        fits = [
            [
                at
                for at, call in enumerate(calls)
                if (at == place or not self.ordered)
                and call["name"] == want["name"]
                and self._fits(want["arguments"], call["arguments"])
            ]
            for place, want in enumerate(map(_call, self.calls))
        ]
        return judged(_has_matching(fits), vote)
