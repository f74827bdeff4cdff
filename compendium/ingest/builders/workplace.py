"""NeMo Gym's Workplace Assistant. The state to reach is what the row's gold calls make of the seed."""

from collections.abc import Mapping
from typing import Any

from compendium.errors import CompendiumError, clip
from compendium.ingest.beside import Beside
from compendium.ingest.cells import structure
from compendium.ingest.rejected import Rejected
from compendium.providers.workplace import SEED_FILES, Workplace


def _seed(beside: Beside) -> tuple[str, dict[str, bytes]]:
    for folder in ("", "data/", "csv_data/"):
        if all(beside.has(folder + name) for name in SEED_FILES):
            return folder, {name: beside.read(folder + name) for name in SEED_FILES}
    raise CompendiumError(f"its seed tables were not found. Give --data FOLDER, with {', '.join(SEED_FILES)} in it.")


def build(row: Mapping[str, Any]) -> dict[str, Any]:
    folder, files = _seed(row["beside"])
    try:
        office = Workplace({}, files)
    except ValueError as error:
        raise CompendiumError(f"its seed tables cannot be used: {error}. Restore them.") from None
    calls = [{"name": call["name"], "arguments": structure(call["arguments"])} for call in structure(row["gold"])]
    for call in calls:
        try:
            result = office.call(call["name"], call["arguments"])
        except ValueError as error:
            office.refusals, result = 1, str(error)
        if office.refusals:
            raise Rejected("cannot_be_passed", f"its gold call {call['name']} is refused: {clip(result)}")
    *earlier, last = ({"role": turn["role"], "content": turn["content"]} for turn in structure(row["input"]))
    state = office.state()
    tools = {"files": {name: {"from": folder + name} for name in files}, "functions": structure(row["tools"]) or ()}
    return {
        "instructions": last["content"],
        "messages": earlier,
        "tools": [{"name": "workplace", **tools}],
        "answer": calls,
        "verifier": {"kind": "state", "settings": {"expected": {"workplace": state}, "needs_reply": not state}},
        "tags": [] if state else ["state:unchanged"],
    }
