"""The families whose answer is tool calls."""

import json
import re
from typing import Any

from compendium.errors import CompendiumError, clip
from compendium.grading.verifiers.action import ANY_TEXT, ONE_OF, OPTIONAL
from compendium.ingest.builders import workplace
from compendium.ingest.builders.nemo.rows import Row, function_name
from compendium.ingest.builders.parts import Task, deferred, verifier
from compendium.ingest.cells import structure
from compendium.ingest.rejected import Rejected

_WORDS_OF_PROSE = 6


def _words(text: str) -> set[str]:
    return set(re.findall(r"[^\W_]+", text.casefold()))


def _derived(value: Any, shown: set[str]) -> Any:
    """The pattern for a gold value. No one can be asked to write the same prose, or to guess an id."""
    if isinstance(value, dict):
        return {name: _derived(member, shown) for name, member in value.items()}
    if isinstance(value, list):
        return [_derived(item, shown) for item in value]
    if isinstance(value, str) and len(value.split()) >= _WORDS_OF_PROSE:
        return {ONE_OF: [value], ANY_TEXT: True}
    if value is not None and not isinstance(value, bool) and not _words(str(value).removesuffix(".0")) <= shown:
        raise deferred(f"a tool's result or a login that shows {clip(value)!r}, which its gold call uses")
    return value


def _task(row: Row, given: list[dict[str, Any]], shown: set[str] | None) -> Task:
    tools = {tool["name"]: tool for tool in row.tools}
    calls: list[Any] = [
        {"name": function_name(call["name"]), "arguments": structure(call["arguments"]) or {}} for call in given
    ]
    patterns = []
    for call in calls:
        if call["name"] not in tools:
            raise Rejected("cannot_be_passed", f"its gold calls {call['name']!r}, which it does not offer")
        properties = (structure(tools[call["name"]].get("parameters")) or {}).get("properties") or {}
        defaults = {name: about["default"] for name, about in properties.items() if about and "default" in about}
        pattern = {name: {ONE_OF: [value], OPTIONAL: True} for name, value in defaults.items()}
        pattern |= call["arguments"] if shown is None else _derived(call["arguments"], shown)
        patterns.append({"name": call["name"], "arguments": pattern})
    unchecked = ["the wording of long arguments"] * (ANY_TEXT in json.dumps(patterns))
    unchecked += [] if calls else ["what the reply says"]
    ours = verifier("action", calls=patterns)
    return row.task("action", functions=row.tools, answer=calls, verifier=ours, unchecked=unchecked)


def xlam_fc(row: Row) -> Task:
    return _task(row, structure(row["expected_answers"]), None)


def single_step_tool_use(row: Row) -> Task:
    action = row["expected_action"]
    calls = {"message": [], "function_call": [action], "function_call_batch": action.get("calls")}[action["type"]]
    said = [text for turn in row.conversation for text in (turn["content"], str(turn.get("calls", "")))]
    return _task(row, calls, _words(" ".join([*said, json.dumps(row.tools, ensure_ascii=False)])))


def swe_pivot(row: Row) -> Task:
    if not row.tools:
        raise Rejected("cannot_be_passed", "its gold is a tool call, and it offers no tools")
    raise deferred("a grader of how alike two edits or commands are")


def workplace_assistant(row: Row) -> Task:
    given = {"beside": row.beside, "gold": row["ground_truth"], "input": row.conversation, "tools": row.tools}
    try:
        return workplace.build(given)
    except CompendiumError as error:
        raise deferred(f"its office, and {error}") from None
