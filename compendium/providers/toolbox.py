"""Makes tools of a class's methods."""

from __future__ import annotations

import inspect
import json
from collections.abc import Callable, Mapping
from functools import cache
from types import UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

F = TypeVar("F", bound=Callable[..., Any])

_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean", list: "array", dict: "object"}


def tool(method: F) -> F:
    """Its docstring is its description, and its annotations the types of its parameters."""
    method.is_tool = True  # type: ignore[attr-defined]
    return method


def _schema(hint: Any) -> dict[str, Any]:
    """An annotation that JSON has no one type for allows any value."""
    origin, inner = get_origin(hint) or hint, [one for one in get_args(hint) if one is not type(None)]
    if origin in (Union, UnionType) and len(inner) == 1:
        return _schema(inner[0])
    if origin is Literal:
        return (_schema(type(inner[0])) if len(set(map(type, inner))) == 1 else {}) | {"enum": inner}
    if origin is list:  # Some APIs insist on its items.
        return {"type": "array", "items": _schema(inner[0]) if inner else {}}
    return {"type": _TYPES[origin]} if origin in _TYPES else {}


def _typed(value: Any, schema: Mapping[str, Any], name: str) -> Any:
    """Models write numbers for texts and texts for numbers. Either is taken where it can mean only one thing."""
    kind = schema.get("type")
    if isinstance(value, float) and value.is_integer() and kind not in ("number", None):
        value = int(value)
    if kind == "string" and type(value) in (int, float):
        value = str(value)
    elif kind in ("integer", "number") and isinstance(value, str):
        value = int(value) if kind == "integer" else float(value)
    if kind and _TYPES.get(type(value)) != kind and (type(value), kind) != (int, "number"):
        raise ValueError(f"{name} must be of type {kind}")
    if value not in schema.get("enum", [value]):
        raise ValueError(f"{name} must be one of {json.dumps(schema['enum'])}")
    return [_typed(item, schema["items"], f"each of {name}") for item in value] if kind == "array" else value


class Toolbox:
    @classmethod
    @cache
    def _described(cls) -> dict[str, dict[str, Any]]:
        described = {}
        for name, method in inspect.getmembers(cls, lambda member: hasattr(member, "is_tool")):
            _, *given = inspect.signature(method).parameters.values()
            hints = get_type_hints(method)
            types = {parameter.name: _schema(hints.get(parameter.name)) for parameter in given}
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
        typed = {key: _typed(value, schema["properties"][key], key) for key, value in given.items()}
        return self.worded(getattr(self, name)(**typed))
