import json

import jsonschema
import pytest
import yaml

from compendium.publishing.schemas import schema_files
from compendium.resources import bundled_importers, resource
from tests.support.examples import EXAMPLES, import_example
from tests.support.files import table, tree


def validator(name):
    return jsonschema.Draft202012Validator(json.loads((resource("schemas") / f"{name}.schema.json").read_text()))


def test_schemas_are_current():
    assert {name: text.encode() for name, text in schema_files().items()} == tree(resource("schemas")), "make schemas"


@pytest.mark.parametrize("example", EXAMPLES)
def test_stored_records_validate(example, tmp_path):
    import_example(example, tmp_path / "dataset")
    for row in table(tmp_path / "dataset", "specs"):
        del row["source_row"]
        spec = row | {"private": json.loads(row["private"])}
        validator("task_spec").validate(spec)
        assert not validator("task_spec").is_valid(spec | {"steps": []})
    for row in table(tmp_path / "dataset", "rejections"):
        del row["source_row"]
        validator("rejection").validate(row)


@pytest.mark.parametrize("name", bundled_importers())
def test_bundled_recipes_validate(name):
    validator("recipe").validate(yaml.safe_load((resource("importers") / f"{name}.yaml").read_text()))
