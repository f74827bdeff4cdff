"""The single-turn Python categories of the Berkeley Function Calling Leaderboard."""

import json
import re
from collections.abc import Mapping
from typing import Any

from compendium.grading.verifiers.action import ONE_OF, OPTIONAL, example
from compendium.ingest.cells import structure
from compendium.ingest.rejected import Rejected

_TYPES = {"dict": "object", "float": "number", "tuple": "array", "any": None}
_JSON_TYPES = ("string", "integer", "number", "boolean", "array", "object", "null")


def _name(name: str) -> str:
    """Chat APIs take no dots in a function's name."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)


def _schema(given: dict[str, Any]) -> dict[str, Any]:
    """BFCL's types are Python's."""
    schema = {key: value for key, value in given.items() if key not in ("type", "optional")}
    kind = _TYPES.get(given.get("type", "any"), given.get("type"))
    if kind and kind not in _JSON_TYPES:
        raise Rejected("unsupported_environment", f"the type {kind!r} is Java's or JavaScript's")
    if "properties" in schema:
        schema["properties"] = {name: _schema(member) for name, member in schema["properties"].items()}
    if isinstance(schema.get("items"), dict):
        schema["items"] = _schema(schema["items"])
    return {"type": kind} | schema if kind else schema


def _value(value: Any, schema: dict[str, Any]) -> Any:
    if isinstance(value, dict) and all(isinstance(allowed, list) for allowed in value.values()):
        return _members(value, schema)
    return [_value(item, schema.get("items", {})) for item in value] if isinstance(value, list) else value


def _members(gold: dict[str, list[Any]], schema: dict[str, Any]) -> dict[str, Any]:
    """Each member lists its allowed values, where "" means that it may be left out."""
    members: dict[str, Any] = {}
    for name, allowed in gold.items():
        described = schema.get("properties", {}).get(name, {})
        values = [_value(value, described) for value in allowed if value != ""]
        if "" not in allowed or (name in schema.get("required", ()) and values):
            members[name] = {ONE_OF: values or [[]]}
            continue
        # Spelling out a default is the same call as leaving it out.
        values += [described["default"]] if "default" in described else []
        members[name] = {ONE_OF: [*values, ""], OPTIONAL: True}
    return members


def build(row: Mapping[str, Any]) -> dict[str, Any]:
    turns = structure(row["question"])
    turns = turns if isinstance(turns[0], list) else [turns]
    if len(turns) > 1 or row["functions"] is None:
        raise Rejected("unsupported_environment", "it has several turns, which need BFCL's own back ends")
    *earlier, last = turns[0]
    if last["role"] != "user":
        raise Rejected("malformed_row", "its last message is not the user's")
    functions = [
        given | {"name": _name(given["name"]), "parameters": _schema(given["parameters"])}
        for given in structure(row["functions"])
    ]
    schemas = {function["name"]: function["parameters"] for function in functions}
    if len(schemas) != len(functions) or not functions:
        raise Rejected("malformed_row", "it has no function, or two with one name")
    gold = structure(row["gold"])
    if not gold and "irrelevance" not in str(row["id"]):
        raise Rejected("missing_gold", "it has no ground_truth, here or in possible_answer/ beside its file")
    calls = []
    for name, arguments in (pair for call in gold or () for pair in call.items()):
        if _name(name) not in schemas:
            raise Rejected("cannot_be_passed", f"the gold calls {name!r}, which is not offered")
        calls.append({"name": _name(name), "arguments": _members(arguments, schemas[_name(name)])})
    oracle = example(calls)
    return {
        "instructions": last["content"],
        "messages": earlier,
        "functions": functions,
        "calls": calls,
        "oracle": oracle,
        "recorded": json.dumps([{call["name"]: json.dumps(call["arguments"])} for call in oracle]),
    }
