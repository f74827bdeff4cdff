"""Pairs IFEval's list of constraint ids with its list of arguments."""

from collections.abc import Mapping
from typing import Any

from compendium.ingest.builders.parts import constraint
from compendium.ingest.cells import structure


def build(row: Mapping[str, Any]) -> list[dict[str, Any]]:
    return [constraint(*pair) for pair in zip(structure(row["ids"]), structure(row["arguments"]), strict=True)]
