"""Reads records' rows quickly. Most fields have their default in every row, and those are never made into objects."""

from collections.abc import Container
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


def filled_fields(parquet: Any, group: int, nested: Container[str]) -> list[str]:
    """Return the fields that hold a value in a group of rows. The others are null or empty, which is their default.

    The fields that are `nested` are looked at one level down.
    """
    about = parquet.metadata.row_group(group)
    filled: dict[str, None] = {}
    for chunk in map(about.column, range(about.num_columns)):
        known = chunk.statistics
        if not (known and known.has_null_count and known.null_count == chunk.num_values):
            names = chunk.path_in_schema.split(".")
            depth = 1 if names[0] not in nested else 4 if names[1] == "list" else 2
            filled[".".join(names[:depth])] = None
    return list(filled)
