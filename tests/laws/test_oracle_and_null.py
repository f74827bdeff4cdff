"""The oracle passes and doing nothing fails, in every lowering."""

import json

import pytest

import compendium
from compendium.compiler.bindings import BINDINGS, cheapest, unmet
from compendium.compiler.targets import TARGETS
from compendium.grading.verifiers import VERIFIERS
from compendium.resources import bundled_importers
from tests.support.examples import EXAMPLES, exported, import_example
from tests.support.files import table
from tests.support.needs import program


def test_every_importer_and_verifier_has_an_example(tmp_path):
    assert {example.partition("/")[0] for example in EXAMPLES} >= set(bundled_importers())
    kinds = set()
    for example in EXAMPLES:
        import_example(example, tmp_path / "dataset")
        verifier = json.loads(table(tmp_path / "dataset", "specs")[0]["private"])["checks"][0]["verifier"]
        kinds |= {part["kind"] for part in [verifier, *verifier.get("settings", {}).get("parts", ())]}
    assert kinds == set(VERIFIERS.bundled)


def holds(dataset, scratch, **launch):
    is_known = next(compendium.read_specs(dataset)).private.checks[0].oracle is not None
    passed = {("graded", 1) if is_known else ("invalid_task", None)}
    for agent, allowed in {"oracle": passed, "null": {("extraction_error", None), ("graded", 0)}}.items():
        compendium.run(dataset, scratch / agent, agent=agent, **launch)
        assert {(row["status"], row["reward"]) for row in table(scratch / agent)} <= allowed


@pytest.mark.parametrize("target", TARGETS.bundled)
def test_in_every_target(dataset, target, judge, tmp_path):
    if export := exported(dataset, tmp_path / "export", target, "all,source"):
        holds(export, tmp_path, **judge.judging)


def test_in_every_other_binding(dataset, judge, tmp_path):
    specs = list(compendium.read_specs(dataset))
    for binding in BINDINGS[3:]:
        if not any(unmet(spec, binding) for spec in specs) and binding != cheapest(specs[0]):
            program("bwrap")
            holds(dataset, tmp_path / binding, binding=binding, encoding="file,json,state", limit=1, **judge.judging)
