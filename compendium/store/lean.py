"""Reads records' rows quickly. Most fields have their default in every row, and those are never made into objects."""

from itertools import pairwise, repeat
from typing import Any, get_args

import pyarrow as pa
from pydantic import BaseModel


def _record_in(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and not get_args(annotation):
        return annotation if issubclass(annotation, BaseModel) else None
    return next(filter(None, map(_record_in, get_args(annotation)[:1])), None)


def _is_default(column: Any, default: Any) -> bool:
    if default is None or column.null_count:
        return default is None and column.null_count == len(column)
    if isinstance(default, BaseModel):
        fields = zip(column.type, column.flatten(), strict=True)
        return all(_is_default(inner, getattr(default, field.name, ...)) for field, inner in fields)
    if pa.types.is_list(column.type):
        return bool(default == () and column.offsets[0] == column.offsets[-1])
    if pa.types.is_boolean(column.type):
        return bool((column.true_count if default is True else column.false_count) == len(column) and default in (0, 1))
    return False


def _rows(names: list[str], columns: list[Any], record: type[BaseModel], count: int) -> list[dict[str, Any]]:
    kept = {}
    for name, column in zip(names, columns, strict=True):
        field = record.model_fields.get(name)
        if not (field and _is_default(column, field.default)):
            kept[name] = _values(column, field and _record_in(field.annotation))
    return list(map(dict, map(zip, repeat(list(kept)), zip(*kept.values(), strict=True) if kept else [()] * count)))


def _values(column: Any, record: type[BaseModel] | None) -> list[Any]:
    if record and not column.null_count:
        if pa.types.is_struct(column.type):
            return _rows([field.name for field in column.type], column.flatten(), record, len(column))
        if pa.types.is_list(column.type):
            items, offsets = _values(column.values, record), column.offsets.to_pylist()
            return [items[start:end] for start, end in pairwise(offsets)]
    if pa.types.is_string(column.type) and len(column) > 1 and column[1:].equals(column[:-1]):
        return [column[0].as_py()] * len(column)  # The rows share one object.
    return list(column.to_pylist())


def lean_rows(batch: Any, record: type[BaseModel]) -> list[dict[str, Any]]:
    return _rows(batch.schema.names, batch.columns, record, len(batch))
