"""The sandboxed Jinja expressions of a recipe."""

import hashlib
import re
import threading
from collections.abc import Callable, Iterator, Mapping
from functools import cache, lru_cache
from typing import Any

from jinja2 import StrictUndefined, TemplateSyntaxError, Undefined, meta
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment

from compendium.grading.encodings.boxed import last_box
from compendium.grading.reply import Decoded
from compendium.ingest import shapes
from compendium.ingest.cells import MISSING, cell_text, lookup, structure


class _Environment(ImmutableSandboxedEnvironment):
    def getattr(self, obj: Any, attribute: str) -> Any:
        """A row's field wins over a dictionary method of the same name, and matches as column names do."""
        if isinstance(obj, dict) and (cell := lookup(obj, attribute)) is not MISSING:
            return cell
        return super().getattr(obj, attribute)


_pattern = lru_cache(maxsize=256)(re.compile)


def _extract(text: Any, pattern: str) -> str | None:
    found = _pattern(pattern).search(cell_text(text))
    return None if found is None else found[1 if found.re.groups else 0]


def _last_box(text: Any) -> str | None:
    spelled = re.sub(r"\\boxed +([^\s{$][^$]*)", r"\\boxed{\1}", cell_text(text).replace("\\fbox", "\\boxed"))
    box = last_box(spelled)
    return box.answer if isinstance(box, Decoded) else None


def _shuffled(items: list[Any]) -> list[Any]:
    """In an order that depends on all the items, and so is the same every time and tells nothing of any one."""
    salt = repr(sorted(map(str, items)))
    return sorted(items, key=lambda item: hashlib.sha256(f"{salt}{item}".encode(errors="replace")).digest())


_ENVIRONMENT = _Environment(undefined=StrictUndefined)
_ENVIRONMENT.filters |= {
    "text": cell_text,
    "parse": structure,
    "split": lambda text, mark: list(dict.fromkeys(filter(None, map(str.strip, cell_text(text).split(mark))))),
    "shuffle": lambda items: _shuffled(list(items)),
    "extract": _extract,
    "paragraphs": shapes.paragraphs,
    "last_reply": shapes.last_reply,
    "kind_of": shapes.kind_of,
    "options_in": lambda cell: shapes.split_options(shapes.prompt_parts(cell)[0])[1],
    "without_options": shapes.without_options,
    "scored_options": lambda scores: [text for text, score in structure(scores).items() if score is not None],
    "best_scored": shapes.best_scored,
    "last_box": _last_box,
    "regex_replace": lambda text, pattern, replacement: re.sub(pattern, replacement, cell_text(text)),
}


def names_in(expression: str) -> set[str]:
    """The variables that `expression` reads. Raises `ValueError` if it is not an expression."""
    try:
        _ENVIRONMENT.compile_expression(expression)
        return meta.find_undeclared_variables(_ENVIRONMENT.parse(f"{{{{ {expression} }}}}"))
    except TemplateSyntaxError as error:
        raise ValueError(f"not a Jinja expression ({error.message}); write it without {{{{ }}}}") from None


@cache
def _compiled(expression: str) -> tuple[Callable[[Context], Iterator[str]], bool]:
    """Return a function that sets `result`, and whether it may use one of Jinja's globals.

    What `compile_expression` returns takes most of its time to start.
    """
    _ENVIRONMENT.compile_expression(expression)  # It refuses anything but one expression.
    template = _ENVIRONMENT.from_string(f"{{% set result = ({expression}) %}}")
    return template.root_render_func, any(name in expression for name in _ENVIRONMENT.globals)


class _Reused(threading.local):
    """Each thread has one context, as a new one takes longer to make than most expressions take to run."""

    def __init__(self) -> None:
        self.context = Context(_ENVIRONMENT, {}, None, {})


_REUSED = _Reused()


def evaluate(expression: str, variables: Mapping[str, Any]) -> Any:
    if expression in variables:
        return variables[expression]
    context = _REUSED.context
    run, has_globals = _compiled(expression)
    context.parent = {**_ENVIRONMENT.globals, **variables} if has_globals else variables  # type: ignore[assignment]
    next(run(context), None)
    value = context.vars.pop("result")
    if isinstance(value, Undefined):
        value._fail_with_undefined_error()
    return value
