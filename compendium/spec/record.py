"""What every stored record has in common."""

import ast
import dataclasses
import inspect
import json
import textwrap
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, partial
from itertools import pairwise
from typing import Any

import orjson
from pydantic import BaseModel, ConfigDict, GetJsonSchemaHandler
from pydantic_core import CoreSchema, PydanticUndefined


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    @classmethod
    def __get_pydantic_json_schema__(cls, core_schema: CoreSchema, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        """Describe each field by its docstring. Pydantic's own option parses every source file at each start."""
        schema = handler(core_schema)
        properties = handler.resolve_ref_schema(schema).get("properties", {})
        for name, text in _field_docstrings(cls):
            properties.get(cls.model_fields[name].alias or name, {}).setdefault("description", text)
        return schema


def _field_docstrings(kind: type[Record]) -> Iterator[tuple[str, str]]:
    for base in kind.__mro__[: kind.__mro__.index(Record)]:
        with suppress(OSError):  # A class that was typed at a prompt has no source.
            definition: Any = ast.parse(textwrap.dedent(inspect.getsource(base))).body[0]
            for field, following in pairwise(definition.body):
                match field, following:
                    case ast.AnnAssign(target=ast.Name(name)), ast.Expr(ast.Constant(str(text))) if (
                        name in kind.model_fields
                    ):
                        yield name, inspect.cleandoc(text)


@cache
def _defaults(kind: type[Record]) -> dict[str, Any]:
    """Return each field's default, which is `PydanticUndefined` for a required one."""
    return {name: field.get_default(call_default_factory=True) for name, field in kind.model_fields.items()}


def without_defaults(record: Record) -> dict[str, Any]:
    """Return the fields that differ from their defaults. Records among them stay records."""
    defaults = _defaults(type(record))
    values = record.__dict__
    kept = {}
    for name in record.__pydantic_fields_set__:
        value = values[name]
        default = defaults.get(name, value)  # `model_copy` lets in a name that is no field, and it is left out.
        if default is PydanticUndefined or (value is not None if default is None else value != default):
            kept[name] = value
    return kept


def _as_data(value: Any) -> Any:
    """Return a value as JSON's own types. A set is refused, as its order would differ from one process to the next."""
    if Record in type(value).__mro__:  # `isinstance` is slow for pydantic's classes, which are abstract.
        return without_defaults(value)
    if isinstance(value, BaseModel):
        return value.model_dump(exclude_defaults=True)
    if dataclasses.is_dataclass(value):  # orjson would not sort its fields.
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, tuple):
        return list(value)
    raise TypeError(f"Object of type {type(value).__name__} is not JSON serializable")


_OPTIONS = orjson.OPT_SORT_KEYS | orjson.OPT_PASSTHROUGH_DATACLASS
quick_canonical_json = partial(orjson.dumps, default=_as_data, option=_OPTIONS)
"""It takes `orjson.Fragment`s too, and raises `orjson.JSONEncodeError` where `canonical_json` goes a slower way."""


def canonical_json(value: Any) -> bytes:
    """Return UTF-8 JSON with sorted keys and no spaces. A record is written without its defaults."""
    try:
        return quick_canonical_json(value)
    except orjson.JSONEncodeError:  # An integer beyond 64 bits.
        return json.dumps(value, sort_keys=True, separators=(",", ":"), ensure_ascii=False, default=_as_data).encode()
