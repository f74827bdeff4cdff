"""Generates the JSON Schemas in `schemas/`: `python -m compendium.publishing.schemas`."""

import json

from pydantic import BaseModel

from compendium.ingest.drafts import Draft
from compendium.ingest.recipe import Recipe
from compendium.publishing.build.file import BuildFile
from compendium.resources import resource
from compendium.spec.task import Rejection, TaskSpec

_RECORDS: dict[str, type[BaseModel]] = {
    "task_spec": TaskSpec,
    "rejection": Rejection,
    "recipe": Recipe,
    "task": Draft,
    "build": BuildFile,
}
_DIALECT = {"$schema": "https://json-schema.org/draft/2020-12/schema"}


def schema_files() -> dict[str, str]:
    """Each file's name and text. A schema describes its record as it is written out, derived fields included."""
    return {
        f"{name}.schema.json": json.dumps(_DIALECT | record.model_json_schema(mode="serialization"), indent=2) + "\n"
        for name, record in _RECORDS.items()
    }


if __name__ == "__main__":
    for file, text in schema_files().items():
        (resource("schemas") / file).write_text(text, encoding="utf-8")
