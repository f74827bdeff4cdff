"""The families in which the form of the reply is the task, so that their prompts stay as they are."""

import json
import re
from typing import Any

from compendium.grading.verifiers.shapes import Calendar
from compendium.ingest.builders.nemo.rows import Row, function_name
from compendium.ingest.builders.parts import Task, constraint, verifier
from compendium.ingest.cells import structure
from compendium.ingest.rejected import Rejected


def instruction_following(row: Row) -> Task:
    given = row.data if row.get("instruction_id_list") else row["verifier_metadata"]
    pairs = zip(structure(given["instruction_id_list"]), structure(given["kwargs"]), strict=True)
    score = "fraction" if (given.get("grading_mode") or row.get("grading_mode")) == "fraction" else "all"
    ours = verifier("constraints", constraints=[constraint(*pair) for pair in pairs], score=score)
    return row.task("prose", verifier=ours, unchecked=["what the reply says"], source_rule=row.rule())


def _tightened(schema: Any) -> Any:
    """NeMo asks for every property and forbids others, whatever the prompt's schema says. It does not enter lists."""
    if not isinstance(schema, dict):
        return schema
    tight = {key: _tightened(value) for key, value in schema.items()}
    is_object = isinstance(schema.get("properties"), dict)
    return tight | {"required": list(schema["properties"]), "additionalProperties": False} if is_object else tight


def structured_outputs(row: Row) -> Task:
    schema, format = json.loads(row["schema_str"]), row.get("schema_type") or "json"
    if format == "csv" and schema.get("type") == "object":
        raise Rejected("cannot_be_passed", "a CSV file is a list of rows, and its schema is of an object")
    # With nothing required, an empty document would pass.
    ours = (
        schema | {"required": schema.get("required") or list(schema["properties"])}
        if "properties" in schema
        else schema
    )
    unchecked = ["that the values are those of the document"]
    if row.get("response_mode") == "tool_call":
        call = verifier(
            "call_schema", schema=ours, name=function_name(row["tool_name"]), key=row.get("tool_payload_key")
        )
        return row.task("action", functions=row.tools, verifier=call, unchecked=unchecked)
    rule = row.rule(verifier=verifier("schema", schema=_tightened(schema), format=format))
    fits = verifier("schema", schema=ours, format=format)
    return row.task("structured", verifier=fits, unchecked=unchecked, source_rule=rule)


def format_verification(row: Row) -> Task:
    given = row["verifier"]
    if given["type"] == "string_match":
        ours = verifier("patterns", markers=given["expected_markers"], cited=given.get("patterns") or [])
        unchecked = ["what the reply says", "that no other part is cited"]
    elif given["type"] in ("regex", "inline_prose"):
        ours = verifier("patterns", lines=given["verify_regex"], least=given.get("verify_min_matches") or 1)
        unchecked = ["what the reply says", "the format beyond its pattern"]
    else:
        raise Rejected("unparseable_gold", f"the check {given['type']!r} is not known")
    return row.task("prose", verifier=ours, unchecked=unchecked, source_rule=row.rule())


def calendar(row: Row) -> Task:
    events = {id: event for id, event in structure(row["exp_cal_state"]).items() if event}
    if not events:
        raise Rejected("accepts_junk", "it expects no event, so any reply would pass")
    try:
        if (starts := Calendar(events).starts()) is None:
            raise Rejected("cannot_be_passed", "no schedule keeps all its constraints")
    except TimeoutError:
        starts = {}
    listed = [
        {"event_id": int(id) if id.isdigit() else id, "event_name": f"Event {id}"}
        | {"start_time": f"{start // 60:02}:{start % 60:02}", "duration": events[id]["duration"]}
        for id, start in starts.items()
    ]
    gold, theirs = json.dumps(listed) if listed else None, verifier("calendar", events=events, pick="first")
    rule = row.rule((r"(?s)\A(?!.*<think>).*", "first"), verifier=theirs, replies=(gold,) if gold else ())
    unchecked = ["the events' names", "that a clashing event moves to the next free slot"]
    ours = verifier("calendar", events=events)
    return row.task("prose", answer=gold, verifier=ours, unchecked=unchecked, source_rule=rule)


def multichallenge(row: Row) -> Task:
    criteria = [
        item["question"]
        if {"YES": True, "NO": False}[item["pass_criteria"].strip().upper()]
        else f'Is "no" the true answer to this question about the reply? {item["question"]}'
        for item in structure(row["rubric"])
    ]
    return row.task("prose", verifier=verifier("rubric", criteria=criteria))


def inverse_if(row: Row) -> Task:
    letters = re.findall(r"(?i)\b(?:not|never) use the letter ['\"]?([a-z])\b['\"]? anywhere", row.prompt)
    words = re.findall(r"(?i)\bmust (?:start|begin|end) with the word ['\"](\w+)", row.prompt)
    for letter, word in ((letter, word) for letter in letters for word in words if letter.lower() in word.lower()):
        raise Rejected("underspecified", f"it asks for the word {word!r}, and forbids the letter {letter!r}")
    ours = verifier("rubric", criteria=[item["criteria"] for item in structure(row["rubric"])])
    return row.task("prose", answer=row.get("reference_response"), verifier=ours)
