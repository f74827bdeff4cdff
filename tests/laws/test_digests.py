"""A spec has one digest and one stored form, whether they are worked out or read."""

import hashlib
import json

import orjson

from compendium.store.dataset import Dataset


def test_the_stored_form_is_pydantics_without_defaults(dataset):
    source = Dataset.open(dataset)
    pairs = [pair for part in source.parts() for pair in source.with_digests(part)]
    assert all(map(source.is_untouched, source.shards("specs")))
    for (spec, stored), row in zip(pairs, source.rows("specs", ["private"]), strict=True):
        meaning = spec.model_dump(include={"steps", "requirements", "success", "private"}, exclude_defaults=True)
        assert json.loads(row["private"]) == json.loads(json.dumps(meaning["private"]))
        meaning["private"].pop("row", None)
        meaning["private"].pop("origin", None)
        assert stored == spec.digest == hashlib.sha256(orjson.dumps(meaning, option=orjson.OPT_SORT_KEYS)).hexdigest()
