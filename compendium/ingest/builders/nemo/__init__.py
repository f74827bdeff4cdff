"""NeMo Gym's rows name no family, so it is told from their keys. Each family has a function that makes its drafts."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from compendium.errors import CompendiumError, nearest
from compendium.ingest.builders.nemo import answers, calls, forms
from compendium.ingest.builders.nemo.rows import Row
from compendium.ingest.builders.parts import Task, deferred
from compendium.ingest.rejected import Rejected


class Family(NamedTuple):
    signs: str
    """The keys of its rows. `|` parts alternatives."""
    make: Callable[[Row], Task] | str
    """Or what is missing."""
    competency: str = ""


FAMILIES = {  # The first that fits is the row's.
    "workplace_assistant": Family("environment_name ground_truth", calls.workplace_assistant, "tool-use"),
    "math_advanced_calculations": Family("ground_truth depth breadth", "a provider of its altered arithmetic"),
    "calendar": Family("exp_cal_state", forms.calendar, "planning"),
    "structured_outputs": Family("schema_str", forms.structured_outputs, "extraction"),
    "code_gen": Family("verifier_metadata.unit_tests", answers.code_gen, "coding"),
    "instruction_following": Family(
        "instruction_id_list|verifier_metadata.instruction_id_list",
        forms.instruction_following,
        "instruction-following",
    ),
    "swe_pivot": Family("expected_action pivot_tags", calls.swe_pivot),
    "single_step_tool_use": Family("expected_action", calls.single_step_tool_use, "tool-use"),
    "xlam_fc": Family("expected_answers", calls.xlam_fc, "tool-use"),
    "text_to_sql": Family("sql_dialect", answers.text_to_sql, "coding"),
    "format_verification": Family("verifier.type", forms.format_verification, "instruction-following"),
    "inverse_if": Family("rubric reference_response", forms.inverse_if, "instruction-following"),
    "multichallenge": Family("rubric", forms.multichallenge, "instruction-following"),
    "reasoning_gym": Family("metadata.source_dataset", answers.reasoning_gym, "reasoning"),
    "terminus_judge": Family("metadata.harness", "its terminal, as it grades only the likeness of keystrokes"),
    "nvarc": Family("test_input agent_mode", "NVARC's own grid format and program runner"),
    "arc_agi": Family("test_input expected_output", answers.arc_agi, "reasoning"),
    "swerl_gen": Family("instance mode", "an image of its repository, which is on NVIDIA's cluster"),
    "mini_swe_agent": Family("FAIL_TO_PASS", "an image and a test command. Give them to the importer swe-bench"),
    "swerl_llm_judge": Family("options instance_id", answers.swerl_llm_judge, "coding"),
    "mcqa": Family("options", answers.mcqa, "knowledge"),
    "litmus_agent": Family("answer_type|property_type", answers.litmus_agent, "knowledge"),
    "google_search": Family("", "the live web, for its search and browse tools"),
    "equivalence_llm_judge": Family("expected_answer template_metadata", answers.equivalence_llm_judge, "knowledge"),
    "abstention": Family("", answers.abstention, "knowledge"),
    "math_with_judge": Family("", answers.math_with_judge, "reasoning"),
}


def _family(row: Row) -> str:
    for name, family in FAMILIES.items():
        if any(keys and all(row.get(key) is not None for key in keys.split()) for keys in family.signs.split("|")):
            return name
    if {"search", "browse"} <= {tool["name"] for tool in row.tools}:
        return "google_search"
    if row.get("answer") is not None and any("[IDK]" in message["content"] for message in row.earlier):
        return "abstention"
    if row.get("question") is None or row.get("expected_answer") is None:
        raise deferred(f"a grader for its family, which its keys do not tell: {', '.join(row.data)}")
    if "\\boxed" in row.prompt and "math" in row.prompt.replace(row["question"], "").lower():
        return "math_with_judge"
    raise Rejected(
        "underspecified", "its family is unclear. Give --set family=math_with_judge or equivalence_llm_judge"
    )


def build(variables: Mapping[str, Any]) -> Task:
    row = Row(variables["row"], variables["beside"])
    if (name := variables["family"] or _family(row)) not in FAMILIES:
        raise CompendiumError(f"The family {name!r} is none of {', '.join(FAMILIES)}.{nearest(name, FAMILIES)}")
    _, make, competency = FAMILIES[name]
    if isinstance(make, str):
        raise deferred(make)
    task = make(row)
    return task | {"tags": [*task.get("tags", ()), f"competency:{competency}", f"family:{name.replace('_', '-')}"]}
