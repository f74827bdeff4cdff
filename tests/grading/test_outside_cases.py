"""Cases written from faults that users of other graders have reported."""

from compendium.grading.grader import Grader
from compendium.grading.reply import Reply
from tests.support.needs import shared_lines

OUTCOMES = {"correct": ("graded", 1), "wrong": ("graded", 0), "no_answer": ("extraction_error", None)}


def outcome(case):
    settings = {"expected": case["answer"]} | ({"options": case["choices"]} if case["kind"] == "choice" else {})
    return Grader(case["kind"], case["encoding"], case["kind"], 1, settings).grade(Reply(case["response"]))[:2]


def test_every_case_holds():
    cases = shared_lines("cases/grading.jsonl")
    assert len(cases) >= 90
    assert {case["id"]: outcome(case) for case in cases} == {case["id"]: OUTCOMES[case["expect"]] for case in cases}
