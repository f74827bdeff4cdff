"""tau2-bench's mock and retail domains. The state to reach is what a task's gold actions make of the database."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from compendium.errors import CompendiumError
from compendium.ingest.builders.parts import Task, deferred, verifier
from compendium.providers import PROVIDERS

_OPENING = "Hello. I need your help."
_BRIEF = {"reason_for_call": "Why you call", "known_info": "You know", "unknown_info": "You do not know"}
_BRIEF |= {"task_instructions": "How you behave"}


def _brief(scenario: Mapping[str, Any]) -> str:
    given = scenario["instructions"]
    lines = [given] if isinstance(given, str) else [f"{_BRIEF[key]}: {given[key]}" for key in _BRIEF if given.get(key)]
    return "\n".join([*lines, *([f"Your manner: {scenario['persona']}"] if scenario.get("persona") else ())])


def _message(turn: Mapping[str, Any]) -> dict[str, Any]:
    made = turn.get("tool_calls") or ()
    calls = [{"id": call["id"], "name": call["name"], "arguments": json.dumps(call["arguments"])} for call in made]
    answered = turn["id"] if turn["role"] == "tool" else None
    return {"role": turn["role"], "content": turn.get("content") or "", "calls": calls, "call_id": answered}


def _calls(actions: Any, name: str = "name") -> list[dict[str, Any]]:
    if any("user" in (action.get("requestor"), action.get("env_type")) for action in actions or ()):
        raise deferred("tools for the user")
    return [{"name": action[name], "arguments": action["arguments"]} for action in actions or ()]


def _making_true(assertion: Mapping[str, Any]) -> dict[str, Any]:
    """Stands for a gold action, in a task that says only what must hold at the end."""
    if assertion["func_name"] != "assert_task_status" or assertion.get("assert_value") is False:
        raise deferred(f"gold actions, as {assertion['func_name']} is not run")
    given = assertion["arguments"]
    return {
        "name": "update_task_status",
        "arguments": {"task_id": given["task_id"], "status": given["expected_status"]},
    }


def build(row: Mapping[str, Any]) -> Task:
    beside, criteria, start = row["beside"], row["criteria"] or {}, row["start"] or {}
    if not (beside.has("db.json") and beside.has("policy.md")):
        raise CompendiumError("its db.json and policy.md are not beside it. Give --data FOLDER.")
    seed = beside.read("db.json")
    if not (domain := "retail" if b'"orders"' in seed else "mock" if b'"tasks"' in seed else None):
        raise deferred("a provider for its domain. There are those of mock and retail")
    if start.get("initialization_data") or not criteria:
        raise deferred("its initialization_data to be merged into db.json" if criteria else "evaluation criteria")
    history, gold = start.get("message_history") or [], _calls(criteria.get("actions"))
    gold = gold or [_making_true(assertion) for assertion in criteria.get("env_assertions") or ()]
    before = _calls(start.get("initialization_actions"), "func_name")
    before += [call for turn in history for call in _calls(turn.get("tool_calls"))]
    settings = {"calls": before, "count_transfer": "ACTION" in (criteria.get("reward_basis") or ())}
    database = PROVIDERS[f"tau-{domain}"](settings, {"db.json": seed})
    offered = {function["name"] for function in database.functions()}
    for call in gold:
        if call["name"] not in offered:
            raise deferred(f"the tool {call['name']!r}")
        with suppress(ValueError):  # Some gold actions are a user's wrong guesses, and are meant to be refused.
            database.call(call["name"], call["arguments"])
    messages = [{"role": "system", "content": beside.read("policy.md").decode("utf-8-sig")}, *map(_message, history)]
    opening = messages.pop()["content"] if messages[-1]["role"] == "user" else _OPENING
    state = database.state()
    said = [f"that the agent says {fact}" for fact in criteria.get("communicate_info") or ()]
    return {
        "name": f"{domain}-{row['id']}",
        "instructions": opening,
        "messages": messages,
        "user": {"brief": _brief(row["scenario"])},
        "tools": [{"name": f"tau-{domain}", "settings": settings, "files": {"db.json": {"from": "db.json"}}}],
        "answer": gold,
        "verifier": verifier("state", expected={f"tau-{domain}": state}, needs_reply=not state),
        "unchecked": [*(criteria.get("nl_assertions") or ()), *said],
        "tags": [f"subject:{domain}", *([] if state else ["state:unchanged"])],
    }
