"""Generates the JSON Schemas in `schemas/`."""

import json
from typing import Any

from pydantic import TypeAdapter


def schema_text(record: Any) -> str:
    """The schema of `record` as it is written out, derived fields included."""
    schema = TypeAdapter(record).json_schema(mode="serialization", by_alias=True)
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return json.dumps(dialect | schema, indent=2, ensure_ascii=False) + "\n"
