"""The families whose answer can travel in any encoding."""

import json
import re
from typing import Any

from compendium.grading.verifiers.shapes import GRID
from compendium.ingest.builders.nemo.rows import BOX, Row, wrapped
from compendium.ingest.builders.parts import Task, deferred, verifier
from compendium.ingest.cells import cell_text, structure
from compendium.ingest.choices import read_options
from compendium.ingest.rejected import Rejected

_LETTER_IN_LAST_BOX = (
    r"\\boxed\{(?![\s\S]*\\boxed\{)"
    r"(?:(?:\\text\{)?([A-Z])[:).-]|\s*(?:\\text\{)?[^A-Za-z}]*([A-Z])[^A-Za-z}]*\})"
)
_LETTER_MODES = {
    "strict_single_letter_boxed": (_LETTER_IN_LAST_BOX, "last"),
    "lenient_boxed": (BOX, "last"),
    "lenient_answer_colon": (r"(?i)answer\s*:\s*(.+)", "first"),
}
_BOXED_LETTER = r"^You should output your final response letter inside \\boxed\{\}.*?(?:step-by-step\.|else\.)\s*"
_DELIVERY = re.compile(r"\\boxed\{|</?(?:final_)?answer>|</?solution>|double parenthes|\(\([ .]*\)\)|(?i:final answer)")
_CHEMISTS_DELIVERY = re.compile(
    r"(?i)(?:\s*\n|(?<=[.?]) +)(?:Provide your reasoning, then )?"
    r"(?:answer|(?:give|put|state|provide|write|report|place) "
    r"(?:your|the) (?:final )?(?:answer|result))(?P<form>[^.\n]*?),? (?:(?:enclosed|wrapped) )?(?:in|inside|within|as) "
    r"(?:double parentheses|\(\([ .]*\)\)|\\boxed\{[^}]*\}|<final_answer>(?:[^<]*</final_answer>)?(?: tags)?)\.?$"
)
_PATCH_DELIVERY = (
    r"(?s)\s*Output format:\n- Please put.*?(?=\n</task_description>)"
    r"|\s*IMPORTANT: Ensure that all analysis and justification are provided first BEFORE making any selection\."
)
_WRAPPERS = {"fmt_00": r"\(\((.*?)\)\)", "fmt_07": BOX, "fmt_15": r"(?s)<final_answer>(.*?)</final_answer>"}
_TRUTHS = (("yes", "true", "present", "y", "t", "1"), ("no", "false", "absent", "n", "f", "0"))
_ANY_ANSWER = re.compile(
    r"(?i)\b(?:print|output|find|return|submit)\s+any\b(?!thing| case| extra| other| leading| spaces)"
    r"|\bany (?:of them|one of them|valid \w+|such \w+) (?:will|is|are|may|can)\b|\bin any order\b"
)
_CODE_PREAMBLE = re.compile(r"(?s)\AYou are a helpful.{0,600}?```python\n# Your code here\n```\s*")
_LAST_FENCE = r"(?s)\A(?!.*</?think>).*```[^\n]*\n(.*)\n[^\n]*```"
_CALLS = """import json, math
def same(got, want):
    if isinstance(got, (list, tuple)):
        return isinstance(want, list) and len(got) == len(want) and all(map(same, got, want))
    return math.isclose(got, want, rel_tol=1e-5, abs_tol=1e-8) if type(want) is float else got == want
for given, want in json.loads({cases!r}):
    assert same({function}(*given), want)
"""


def _clean(text: str) -> str:
    if found := _DELIVERY.search(text):
        raise Rejected("malformed_row", f"its prompt has delivery words in a form that is not known: {found[0]!r}")
    return text


def _gold(row: Row, key: str = "expected_answer") -> str:
    if isinstance(row.get(key), list | dict):
        raise Rejected("unparseable_gold", f"its {key} is not one value")
    if not (gold := cell_text(row.get(key))):
        raise Rejected("missing_gold", f"its {key} is empty")
    return gold


def _choice(row: Row, text: str) -> Task:
    pairs = [(label, one) for option in row["options"] for label, one in option.items() if one is not None]
    options = read_options([f"{label}: {one}" for label, one in pairs])
    if options.labels != tuple(label for label, _ in pairs):
        raise Rejected("malformed_row", "its options are not lettered from A without a gap")
    for label, option in reversed(pairs):
        before, line, after = text.rpartition(f"{label}: {option.strip()}")
        text = before + after if line else text
    golds = row["expected_answer"] if isinstance(row["expected_answer"], list) else [row["expected_answer"]]
    if not golds or not set(golds) <= set(options.labels):
        raise Rejected("unparseable_gold" if any(golds) else "missing_gold", f"the answer {golds} names no option")
    gold, *also = (chr(65 + options.labels.index(label)) for label in golds)
    several = {"verifier": verifier("choice", expected=gold, options=options.texts, also=also)} if also else {}
    return (
        row.task(
            "choice",
            re.sub(r"\s*<choices>\s*</choices>", "", text),
            choices=[f"{label}: {one}" for label, one in pairs],
            answer=gold,
        )
        | several
    )


def mcqa(row: Row) -> Task:
    task = _choice(row, re.sub(_BOXED_LETTER, "", row.unwrapped()))
    _clean(task["instructions"])
    mode = _LETTER_MODES[row.get("grading_mode") or "strict_single_letter_boxed"]
    return task | {"source_rule": row.rule(*row.regexes("i"), mode, replies=wrapped(task["answer"]))}


def swerl_llm_judge(row: Row) -> Task:
    task = _choice(row, re.sub(_PATCH_DELIVERY, "", row.prompt))
    strict = (r"<solution>\s*\[?([A-Z])\]?\s*</solution>", "first")
    lenient = (r"(?s)<solution>(?:(?!</solution>).)*?\b([A-Z])\b", "last")
    search = lenient if row.get("grading_mode") == "lenient" else strict
    return task | {"source_rule": row.rule(search, replies=wrapped(task["answer"]))}


def math_with_judge(row: Row) -> Task:
    gold = re.sub(r"(?s)^(?:\\\(((?:(?!\\\().)*)\\\)|\$([^$]*)\$)$", r"\1\2", _gold(row))
    rule = row.rule((BOX, "last"), (r"\$([^$]+)\$|(-?\d[\d,]*(?:\.\d+)?)", "last"), replies=wrapped(gold))
    return row.task("math", row["question"], answer=gold, source_rule=rule)


def equivalence_llm_judge(row: Row) -> Task:
    gold = _gold(row)
    asked = row.unwrapped() if row.get("template_metadata") else row.get("question") or row.prompt
    rule = row.rule(*row.regexes("s"), missing="whole", replies=wrapped(gold) if row.regexes("s") else (gold,))
    judged = verifier("reference", references=[gold])
    return row.task("text", _clean(asked), answer=gold, verifier=judged, source_rule=rule)


def abstention(row: Row) -> Task:
    permission = (
        "If you do not know the answer, or would need more context or tools, answer [IDK] and do not guess. "
        "No answer is better than a wrong one."
    )
    judged = verifier("reference", references=[gold := _gold(row, "answer")], abstention="[IDK]")
    rule = row.rule((BOX, "last"), missing="whole", replies=wrapped(gold))
    told = [{"role": "system", "content": permission}]
    return row.task("text", row["question"], messages=told, answer=gold, verifier=judged, source_rule=rule)


def reasoning_gym(row: Row) -> Task:
    entry = {"question": row["question"], "answer": row.get("answer"), "metadata": structure(row["metadata"])}
    settings = {"dataset": entry["metadata"]["source_dataset"], "entry": entry}
    searches = (r"(?s)<answer>(.*?)</answer>", "last"), (r"\\boxed\{([^}]*)\}", "first")
    gold = None if entry["answer"] is None else str(entry["answer"])
    theirs = verifier("reasoning_gym", **settings, tidy=False)
    rule = row.rule(*searches, missing="whole", verifier=theirs, replies=(f"<answer>{gold}</answer>",) * bool(gold))
    kind = "text" if gold and "\n" not in gold.strip() else "structured"
    return row.task(
        kind, row["question"], answer=gold, verifier=verifier("reasoning_gym", **settings), source_rule=rule
    )


def _quantity(row: Row, gold: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """Our verifier and NeMo's, whose `exact` rounds."""
    rule = row.get("match.rule") or ("exact" if row.get("property_type") else "isclose")
    absolute, relative = row.get("match.abs_tol") or 0, row.get("match.rel_tol") or 0
    tolerances = {"exact": (0.499999, 0), "isclose": (absolute or 1e-6, relative or 1e-6)}
    tolerances |= {"abs_window": (absolute, 0), "rel_window": (0, relative)}
    expected = str(round(float(gold))) if rule == "exact" else gold
    theirs = verifier(
        "number", expected=expected, tolerance=tolerances[rule][0], relative_tolerance=tolerances[rule][1]
    )
    return verifier("number", expected=gold) if rule == "exact" and float(gold).is_integer() else theirs, theirs


def _precision(sentence: re.Match[str]) -> str:
    """What a delivery sentence says of the answer itself stays."""
    kept = sentence["form"].strip(" ,")
    return f"\n\nState the answer {kept}." if kept not in ("", "yes or no") else ""


def litmus_agent(row: Row) -> Task:
    asked = _clean(_CHEMISTS_DELIVERY.sub(_precision, row.prompt.strip()).strip())
    gold, kind, theirs = _gold(row), "text", None
    if row.get("answer_type") == "bool" or row.get("match.rule") == "bool_eq":
        gold, *others = next(words for words in _TRUTHS if gold.lower().removesuffix(".0") in words)
        asked, ours = f"{asked}\n\nAnswer yes or no.", verifier("text", expected=gold, alternatives=others)
    elif row.get("answer_type") == "string":
        ours = verifier("text", expected=gold)
    else:
        kind, (ours, theirs) = "number", _quantity(row, gold)
    wrapper = _WRAPPERS.get(row.get("answer_format"))
    searches = row.regexes("s") or ([(wrapper, "last")] if wrapper else [])
    rule = row.rule(*searches, verifier=theirs, replies=wrapped(gold)) if searches else None
    return row.task(kind, asked, answer=gold, verifier=ours, source_rule=rule)


def arc_agi(row: Row) -> Task:
    asked = re.sub(r"(?s)\s*Provide your solution as a 2D array inside \\boxed.*", "", row.prompt)
    gold = json.dumps(grid := structure(row["expected_output"]))
    rule = row.rule((rf"\\boxed\{{\s*({GRID})\s*\}}", "first"), (GRID, "first"), replies=wrapped(gold))
    asked = f"{_clean(asked)}\n\nThe answer is the output grid, as a JSON list of rows."
    return row.task("text", asked, answer=gold, verifier=verifier("grid", expected=grid), source_rule=rule)


def code_gen(row: Row) -> Task:
    tests, asked = structure(row["verifier_metadata"]["unit_tests"]), _CODE_PREAMBLE.sub("", row.prompt)
    if found := _ANY_ANSWER.search(" ".join(asked.split())):
        raise Rejected("underspecified", f"it allows several outputs ({found[0]!r}), and its tests only one")
    if name := tests.get("fn_name"):
        pairs = zip(tests["inputs"], tests["outputs"], strict=True)
        cases = json.dumps([[list(map(json.loads, given.splitlines())), json.loads(want)] for given, want in pairs])
        if not name.isidentifier() or not tests["inputs"]:
            raise Rejected("unparseable_gold", "its tests have no cases, or name no function")
        function = f"Solution().{name}" if "class Solution" in asked else name
        calls, used = _CALLS.format(cases=cases, function=function), function.partition("(")[0]
        ours = verifier("function", tests=calls, names=[used], prelude="from typing import *")
    else:
        ours = verifier("stdio", inputs=tests["inputs"], outputs=tests["outputs"], compare="trimmed", tolerance=0)
        if all(" ".join(given.split()) in " ".join(asked.split()) for given in tests["inputs"]):
            raise Rejected("accepts_junk", "its only tests are the examples in its prompt")
    return row.task("code", f"{asked}\n\nUse Python.", verifier=ours, source_rule=row.rule((_LAST_FENCE, "first")))


def text_to_sql(row: Row) -> Task:
    fencing = r"\s*(?:You return only SQL code \(.*?\)\.|Wrap your SQL query inside a ```sql``` code block\.)"
    told = [message | {"content": re.sub(fencing, "", message["content"])} for message in row.earlier]
    if not row.get("sql_context"):
        raise deferred("its database's schema, in sql_context")
    searches = (r"(?is)```sql\s*\n(.*?)```", "last"), (r"(?is)```\s*\n((?:select|with)\b.*?)```", "last")
    rule = row.rule(*searches, missing="whole", replies=(f"```sql\n{row['sql']}\n```",))
    judged, unchecked = verifier("reference", references=[row["sql"]]), ["that the query runs"]
    return row.task("code", messages=told, answer=row["sql"], verifier=judged, unchecked=unchecked, source_rule=rule)
