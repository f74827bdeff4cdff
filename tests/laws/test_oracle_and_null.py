"""The oracle passes and doing nothing fails, in every lowering."""

import pytest

import compendium
from compendium.compiler.targets import TARGETS
from compendium.resources import bundled_importers
from tests.support.examples import EXAMPLES
from tests.support.files import table


def test_every_importer_has_an_example():
    assert sorted({example.partition("/")[0] for example in EXAMPLES}) == bundled_importers()


@pytest.mark.parametrize("target", TARGETS.bundled)
def test_oracle_passes_and_null_fails(dataset, target, tmp_path):
    export = compendium.lower(dataset, tmp_path / "export", target=target, encoding="all,source")
    for agent, outcome in {"oracle": ("graded", 1), "null": ("extraction_error", None)}.items():
        compendium.run(tmp_path / "export", tmp_path / agent, agent=agent)
        assert [(row["status"], row["reward"]) for row in table(tmp_path / agent)] == [outcome] * export["lowerings"]
