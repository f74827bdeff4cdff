"""What every stored record has in common."""

import json
from functools import cache, partial
from typing import Any

import orjson
from pydantic import BaseModel, ConfigDict
from pydantic_core import to_jsonable_python


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True, defer_build=True)


@cache
def _defaults(kind: type[Record]) -> dict[str, Any]:
    optional = ((name, field) for name, field in kind.model_fields.items() if not field.is_required())
    return {name: field.get_default(call_default_factory=True) for name, field in optional}


def without_defaults(record: Record) -> dict[str, Any]:
    """Return the fields that differ from their defaults. Records among them stay records."""
    defaults = _defaults(type(record))
    values = record.__dict__
    kept = {}
    for name in record.__pydantic_fields_set__:
        value = values[name]
        if name not in defaults or (value is not None if defaults[name] is None else value != defaults[name]):
            kept[name] = value
    return kept


def _as_data(value: Any) -> Any:
    # `isinstance` is slow for pydantic's classes, which are abstract.
    return without_defaults(value) if Record in type(value).__mro__ else to_jsonable_python(value)


quick_canonical_json = partial(orjson.dumps, default=_as_data, option=orjson.OPT_SORT_KEYS)
"""It takes `orjson.Fragment`s too, and raises `orjson.JSONEncodeError` where `canonical_json` goes a slower way."""


def canonical_json(value: Any) -> bytes:
    """Return UTF-8 JSON with sorted keys and no spaces. A record is written without its defaults."""
    try:
        return quick_canonical_json(value)
    except orjson.JSONEncodeError:  # An integer beyond 64 bits.
        return json.dumps(value, sort_keys=True, separators=(",", ":"), ensure_ascii=False, default=_as_data).encode()
