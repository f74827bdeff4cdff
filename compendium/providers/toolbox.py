"""Makes tools of a class's methods."""

from __future__ import annotations

import inspect
import json
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])

_TYPES = {"str": "string", "int": "integer", "float": "number", "bool": "boolean", "list": "array", "dict": "object"}


def tool(method: F) -> F:
    """Its docstring is its description, and its annotations the types of its parameters."""
    method.is_tool = True  # type: ignore[attr-defined]
    return method


def _typed(value: Any, kind: str, name: str) -> Any:
    """Models write numbers for texts and texts for numbers. Either is taken where it can mean only one thing."""
    if isinstance(value, float) and value.is_integer() and kind != "number":
        value = int(value)
    if kind == "string" and type(value) in (int, float):
        return str(value)
    if kind in ("integer", "number") and isinstance(value, str):
        return int(value) if kind == "integer" else float(value)
    if _TYPES.get(type(value).__name__) != kind and (type(value), kind) != (int, "number"):
        raise ValueError(f"{name} must be of type {kind}")
    return value


class Toolbox:
    @classmethod
    @cache
    def _described(cls) -> dict[str, dict[str, Any]]:
        described = {}
        for name, method in inspect.getmembers(cls, lambda member: hasattr(member, "is_tool")):
            _, *given = inspect.signature(method).parameters.values()
            names = {p.name: getattr(p.annotation, "__name__", str(p.annotation)) for p in given}
            types = {key: {"type": _TYPES[kind.partition("[")[0].partition(" ")[0]]} for key, kind in names.items()}
            required = [parameter.name for parameter in given if parameter.default is parameter.empty]
            parameters = {"type": "object", "properties": types, "required": required, "additionalProperties": False}
            described[name] = {"name": name, "description": inspect.getdoc(method) or "", "parameters": parameters}
        return described

    @classmethod
    def functions(cls) -> list[dict[str, Any]]:
        return list(cls._described().values())

    def worded(self, result: Any) -> str:
        return result if isinstance(result, str) else json.dumps(result, ensure_ascii=False)

    def call(self, name: str, arguments: Mapping[str, Any]) -> str:
        """A null argument is one that was left out."""
        if name not in self._described():
            raise ValueError(f"there is no tool {name!r}")
        schema = self._described()[name]["parameters"]
        given = {key: value for key, value in arguments.items() if value is not None}
        for key in given.keys() - schema["properties"].keys():
            raise ValueError(f"there is no argument {key!r}. There are: {', '.join(schema['properties'])}")
        for key in set(schema["required"]) - given.keys():
            raise ValueError(f"the argument {key!r} is missing")
        typed = {key: _typed(value, schema["properties"][key]["type"], key) for key, value in given.items()}
        return self.worded(getattr(self, name)(**typed))
