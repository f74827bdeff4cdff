"""The laws hold when each task's encoding, phrasing and order of choices are drawn."""

import json

import pytest

import compendium
from compendium.compiler.lowering import Compiler
from compendium.compiler.varying import Varying
from compendium.grading.encodings import ENCODINGS
from compendium.grading.reply import ANSWER_FILE
from compendium.spec.variants import as_shown
from tests.laws.test_private_stays_private import MARKER, planted
from tests.support.controls import holds
from tests.support.examples import CURATED, curated, import_example
from tests.support.harbor import grade_in_task

EXAMPLES = ["gsm8k/word-problems.jsonl", "table/choice.csv", "bfcl/BFCL_kitchen.json", "task/steps.yaml", *CURATED]


@pytest.mark.parametrize("example", EXAMPLES)
def test_the_oracle_passes_and_nothing_private_shows(example, tmp_path):
    (curated if example in CURATED else import_example)(example, dataset := tmp_path / "data")
    for epoch in range(2):
        assert holds(dataset, tmp_path / str(epoch), vary=1, epoch=epoch)
        for spec in compendium.read_specs(dataset):
            assert MARKER not in json.dumps(list(Compiler(varying=Varying(1, epoch)).lowerings(planted(spec))))


def test_an_option_gets_one_verdict_in_every_order_and_target(tmp_path):
    import_example("table/choice.csv", tmp_path / "data")
    spec, orders = next(compendium.read_specs(tmp_path / "data")), set()
    gold = spec.steps[0].choices["ABCDE".index(spec.private.checks[0].oracle)]
    for epoch in range(3):
        compendium.lower(tmp_path / "data", tmp_path / "export", target="harbor", vary=1, epoch=epoch)
        (lowering,) = Compiler(varying=Varying(1, epoch)).lowerings(spec)
        shown, task = as_shown(spec, lowering.variant), tmp_path / "export" / "tasks" / lowering.id
        orders.add(shown.steps[0].choices)
        for letter, text in zip("ABCDE", shown.steps[0].choices, strict=False):
            assert f"{letter}. {text}" in (task / "instruction.md").read_text()
            reply = ENCODINGS[lowering.encoding].encode(letter, "choice")
            in_harbor = grade_in_task(task, reply.files.get(ANSWER_FILE, reply.text), tmp_path)[0]["reward"]
            assert in_harbor == shown.grader(lowering.encoding).grade(reply).reward == (text == gold)
    assert len(orders) > 1
