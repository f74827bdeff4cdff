"""Pairs IFEval's list of constraint ids with its list of arguments."""

from collections.abc import Mapping
from typing import Any

from compendium.ingest.cells import structure


def build(row: Mapping[str, Any]) -> list[dict[str, Any]]:
    # In a table every constraint has every argument, mostly null, and whole numbers may have become floats.
    return [
        {"id": id}
        | {
            k: int(v) if isinstance(v, float) and v.is_integer() else v
            for k, v in (given or {}).items()
            if v is not None
        }
        for id, given in zip(structure(row["ids"]), structure(row["arguments"]), strict=True)
    ]
