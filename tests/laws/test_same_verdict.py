"""One submission gets one verdict in every encoding and target."""

import compendium
from compendium.agents.scripted import giving
from compendium.compiler.lowering import Compiler
from compendium.compiler.targets import TARGETS
from compendium.grading.encodings import ENCODINGS
from compendium.grading.reply import ANSWER_FILE
from tests.support.files import table, write_lines
from tests.support.harbor import grade_anywhere

OTHERS = {
    "action": ['[{"name": "other", "arguments": {}}]', '[{"name": "other", "arguments": "{"}]'],
    "code": ["print(987654)", "raise SystemExit"],
    "prose": ["No, THANKS", "good morning to you and your family"],
}


def submissions(dataset):
    """(spec, answer, lowering, reply) for the right answer and others, in every encoding."""
    for spec in compendium.read_specs(dataset):
        oracle, kind = spec.private.checks[0].oracle, spec.steps[0].answer_kind
        for answer in filter(None, [oracle, *OTHERS.get(kind, ["987654", f"**{oracle}**"])]):
            for lowering in Compiler("all").lowerings(spec):
                yield spec, answer, lowering, ENCODINGS[lowering.encoding].encode(answer, kind)


def outcome(verdict):
    return verdict["status"], verdict["reward"], verdict["reason"], verdict["answer"]


def graded(dataset, cases, judge, scratch):
    lines = [
        {"task_id": spec.id, "encoding": lowering.encoding, "response": giving(lowering, reply).messages}
        for spec, _, lowering, reply in cases
    ]
    compendium.grade(dataset, write_lines(scratch / "responses.jsonl", lines), scratch / "run", **judge.judging)
    return [outcome(row) for row in table(scratch / "run")]


def test_in_every_encoding(dataset, judge, tmp_path):
    cases, verdicts = list(submissions(dataset)), {}
    for (spec, answer, _, _), verdict in zip(cases, graded(dataset, cases, judge, tmp_path), strict=True):
        verdicts.setdefault((spec.id, answer), set()).add(verdict)
    assert {key: found for key, found in verdicts.items() if len(found) > 1} == {}
    assert {verdict[:2] for (verdict,) in verdicts.values()} >= {("graded", 0), ("graded", 1)}


def test_in_every_target(dataset, judge, tmp_path):
    cases = list(submissions(dataset))
    cases = [case for case in cases if case[0] == cases[0][0] and case[2].encoding != "tool_call"]
    expected = graded(dataset, cases, judge, tmp_path)
    for target in TARGETS.bundled:
        compendium.lower(dataset, tmp_path / target, target=target, encoding="all")
        assert graded(tmp_path / target, cases, judge, tmp_path) == expected
    for (_, _, lowering, reply), verdict in list(zip(cases, expected, strict=True))[::3]:
        task, text = tmp_path / "harbor" / "tasks" / lowering.id, reply.files.get(ANSWER_FILE, reply.text)
        assert outcome(grade_anywhere(task, text, tmp_path, judge)) == verdict
