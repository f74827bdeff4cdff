"""Near misses: a right answer with one thing changed."""

import ast
import json
import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from compendium.grading.verifiers.choice import LETTERS
from compendium.spec.public import Step

MOST = 5
_NUMBER = re.compile(r"(?<![\w.])\d{1,100}(?:\.\d{1,100})?|(?<=\\frac)\d|(?<=\\sqrt)\d")
_FLIPS: dict[type, type] = {ast.Add: ast.Sub, ast.Mult: ast.Add, ast.Div: ast.Mult, ast.FloorDiv: ast.Mult}
_FLIPS |= {ast.Sub: ast.Add, ast.Mod: ast.FloorDiv, ast.Pow: ast.Mult, ast.And: ast.Or, ast.Or: ast.And}
_FLIPS |= {ast.Eq: ast.NotEq, ast.NotEq: ast.Eq, ast.Lt: ast.GtE, ast.LtE: ast.Gt, ast.Gt: ast.LtE, ast.GtE: ast.Lt}
_FLIPS |= {ast.In: ast.NotIn, ast.NotIn: ast.In, ast.BitAnd: ast.BitOr, ast.BitOr: ast.BitAnd, ast.BitXor: ast.BitAnd}


class Mutant(NamedTuple):
    change: str
    answer: str
    is_surely_wrong: bool = True
    """A change to a program or a document may leave it right."""


def spread(items: list[Any], most: int = MOST) -> list[Any]:
    return items if len(items) <= most else [items[at * (len(items) - 1) // (most - 1)] for at in range(most)]


def _next_number(text: str) -> str:
    """One more before the decimal point, which no rounding allows."""
    whole, point, rest = text.partition(".")
    return f"{int(whole) + 1}{point}{rest}"


def other_numbers(text: str) -> Iterator[str]:
    for number in spread(list(_NUMBER.finditer(text)), 2):
        yield text[: number.start()] + _next_number(number[0]) + text[number.end() :]


def parsed(code: str) -> ast.Module | None:
    with suppress(SyntaxError, ValueError, RecursionError, MemoryError), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return ast.parse(code)
    return None


def flipped(code: str) -> Iterator[Mutant]:
    if (tree := parsed(code)) is None:
        return
    nodes = [
        node for node in ast.walk(tree) if type(getattr(node, "op", None) or getattr(node, "ops", [None])[0]) in _FLIPS
    ]
    for node in spread([node for node in nodes if "__name__" not in ast.unparse(node)[:12]]):
        field = "ops" if isinstance(node, ast.Compare) else "op"
        was, before = getattr(node, field), ast.unparse(node)
        setattr(node, field, [_FLIPS[type(was[0])](), *was[1:]] if field == "ops" else _FLIPS[type(was)]())
        yield Mutant(f"`{before[:60]}` as `{ast.unparse(node)[:60]}`", ast.unparse(tree), False)
        setattr(node, field, was)


def other_constants(code: str) -> Iterator[Mutant]:
    """Numbers in comments and texts are left alone, as they change nothing."""
    tree = parsed(code) or ast.Module([], [])
    nodes = [node for node in ast.walk(tree) if isinstance(node, ast.Constant) and type(node.value) in (int, float)]
    for node in spread(nodes, 3):
        node.value = (was := node.value) + 1
        yield Mutant(f"{was} as {node.value}", ast.unparse(tree), False)
        node.value = was


def changed_values(value: Any) -> Iterator[Any]:
    """`value`, with one of its leaves changed."""
    if isinstance(value, dict):
        yield from (value | {name: other} for name, member in value.items() for other in changed_values(member))
    elif isinstance(value, list):
        yield from (
            [*value[:at], other, *value[at + 1 :]]
            for at, item in enumerate(value[:20])
            for other in changed_values(item)
        )
    elif isinstance(value, bool):
        yield not value
    elif isinstance(value, int | float):
        yield value + 1
    elif isinstance(value, str):
        yield next(other_numbers(value), "other")


def other_calls(calls: list[Any]) -> Iterator[Mutant]:
    for at in spread(list(range(len(calls))), 3):
        yield Mutant(f"no call of {calls[at]['name']}", json.dumps(calls[:at] + calls[at + 1 :]))
    changed = [(at, given) for at, call in enumerate(calls) for given in changed_values(call.get("arguments", {}))]
    for at, given in spread(changed, 3):
        made = [*calls[:at], calls[at] | {"arguments": given}, *calls[at + 1 :]]
        yield Mutant(f"another argument of {calls[at]['name']}", json.dumps(made), False)


def _short(step: Step, oracle: str) -> Iterator[Mutant]:
    if step.choices:
        yield from (Mutant("another option", letter) for letter in LETTERS[: len(step.choices)] if letter != oracle)
        return
    # In a formula, a number may not matter: 1^2 is 1^3.
    numbers = list(other_numbers(oracle))
    yield from (Mutant("another number", other, len(numbers) == 1) for other in numbers)
    if step.answer_kind == "number" and re.fullmatch(r"-?[1-9]\d*", oracle):
        yield Mutant("ten times the number", f"{oracle}0")
        yield Mutant("the other sign", oracle[1:] if oracle[0] == "-" else f"-{oracle}")
    elif step.answer_kind == "math" and " + " in oracle:
        yield Mutant("a flipped operator", oracle.replace(" + ", " - ", 1), False)
    elif step.answer_kind == "text":
        yield Mutant("its denial", f"not {oracle}")


def near_misses(step: Step, oracle: str) -> list[Mutant]:
    kind = step.answer_kind
    if kind == "code":
        return list(flipped(oracle)) or list(other_constants(oracle))
    if kind == "structured":
        with suppress(ValueError):
            return [
                Mutant("another value", json.dumps(one), False)
                for one in spread(list(changed_values(json.loads(oracle))))
            ]
        return [Mutant("another number", other, False) for other in other_numbers(oracle)]
    if kind == "action":
        with suppress(ValueError, TypeError, LookupError):
            needless = json.dumps([{"name": step.functions[0].name, "arguments": {}}])
            return list(other_calls(json.loads(oracle))) or [Mutant("a call where none is right", needless)]
        return []
    return [] if kind == "prose" else list(_short(step, oracle))
