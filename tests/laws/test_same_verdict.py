"""One submission gets one verdict in every encoding and target."""

import compendium
from compendium.agents.scripted import giving
from compendium.compiler.lowering import Compiler
from compendium.compiler.targets import TARGETS
from compendium.grading.encodings import ENCODINGS
from compendium.grading.reply import ANSWER_FILE
from tests.support.files import table, write_lines
from tests.support.harbor import grade_in_task


def submissions(dataset):
    """(spec, answer, lowering, reply) for a right, a decorated and a wrong answer, in every encoding."""
    for spec in compendium.read_specs(dataset):
        oracle, kind = spec.private.checks[0].oracle, spec.steps[0].answer_kind
        for answer in (oracle, f"**{oracle}**", "987654"):
            for lowering in Compiler("all").lowerings(spec):
                yield spec, answer, lowering, ENCODINGS[lowering.encoding].encode(answer, kind)


def graded_from_export(export, cases, scratch):
    lines = [
        {"task_id": spec.id, "encoding": lowering.encoding, "response": giving(lowering, reply).messages}
        for spec, _, lowering, reply in cases
    ]
    compendium.grade(export, write_lines(scratch / "responses.jsonl", lines), scratch / "run")
    return [(row["status"], row["reward"], row["reason"]) for row in table(scratch / "run")]


def graded_in_harbor_tasks(export, cases, scratch):
    verdicts = (
        grade_in_task(export / "tasks" / lowering.id, reply.files.get(ANSWER_FILE, reply.text), scratch)[0]
        for _, _, lowering, reply in cases
    )
    return [(verdict["status"], verdict["reward"], verdict["reason"]) for verdict in verdicts]


def test_in_every_encoding(dataset):
    verdicts = {}
    for spec, answer, lowering, reply in submissions(dataset):
        verdicts.setdefault((spec.id, answer), set()).add(spec.grader(lowering.encoding).grade(reply)[:4])
    assert {key: found for key, found in verdicts.items() if len(found) > 1} == {}
    assert {reward for ((_, reward, _, _),) in verdicts.values()} >= {0, 1}


def test_in_every_target(dataset, tmp_path):
    cases = list(submissions(dataset))
    expected = [spec.grader(lowering.encoding).grade(reply)[:3] for spec, _, lowering, reply in cases]
    for target in TARGETS.bundled:
        compendium.lower(dataset, tmp_path / target, target=target, encoding="all")
        assert graded_from_export(tmp_path / target, cases, tmp_path) == expected
    assert graded_in_harbor_tasks(tmp_path / "harbor", cases[:15], tmp_path) == expected[:15]
