"""The oracle passes and doing nothing fails, in every lowering."""

import json

import pytest

import compendium
from compendium.compiler.targets import TARGETS
from compendium.grading.verifiers import VERIFIERS
from compendium.resources import bundled_importers
from tests.support.examples import EXAMPLES, import_example
from tests.support.files import table


def test_every_importer_and_verifier_has_an_example(tmp_path):
    assert {example.partition("/")[0] for example in EXAMPLES} >= set(bundled_importers())
    kinds = set()
    for example in EXAMPLES:
        import_example(example, tmp_path / "dataset")
        verifier = json.loads(table(tmp_path / "dataset", "specs")[0]["private"])["checks"][0]["verifier"]
        kinds |= {part["kind"] for part in [verifier, *verifier["settings"].get("parts", ())]}
    assert kinds == set(VERIFIERS.bundled)


@pytest.mark.parametrize("target", TARGETS.bundled)
def test_oracle_passes_and_null_fails(dataset, target, judge, tmp_path):
    compendium.lower(dataset, tmp_path / "export", target=target, encoding="all,source")
    is_known = next(compendium.read_specs(dataset)).private.checks[0].oracle is not None
    outcomes = {"oracle": ("graded", 1) if is_known else ("invalid_task", None), "null": ("extraction_error", None)}
    for agent, outcome in outcomes.items():
        compendium.run(tmp_path / "export", tmp_path / agent, agent=agent, **judge.judging)
        assert {(row["status"], row["reward"]) for row in table(tmp_path / agent)} == {outcome}
