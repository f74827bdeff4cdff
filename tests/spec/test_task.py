import hashlib
from dataclasses import make_dataclass

import pytest
from pydantic import ValidationError

from compendium import CompendiumError, TaskSpec
from compendium.spec.files import File
from compendium.spec.private import VerifierSpec

STEP = {"instructions": "What is 1 + 1?", "answer_kind": "number"}
CHECK = {"verifier": {"kind": "number", "settings": {"expected": "2"}}, "oracle": "2"}
SOURCE = {"dataset": "d", "revision": "1", "importer": "i", "importer_revision": "1"}


def spec(**changes):
    return TaskSpec(**{"id": "d-0", "source": SOURCE, "steps": [STEP], "private": {"checks": [CHECK]}} | changes)


def test_digest_is_the_hash_of_the_meaning_without_defaults():
    meaning = (
        b'{"private":{"checks":[{"oracle":"2","verifier":{"kind":"number","settings":{"expected":"2"}}}]},'
        b'"steps":[{"answer_kind":"number","instructions":"What is 1 + 1?"}]}'
    )
    assert spec().digest == hashlib.sha256(meaning).hexdigest()
    assert spec(id="other", tags=["subject:sums"], success="mean").digest == spec().digest
    assert spec(success="all").digest != spec().digest


def test_a_digest_is_that_of_the_stored_spec_whatever_objects_it_was_made_of():
    def with_setting(value):
        return spec(private={"checks": [CHECK | {"verifier": {"kind": "own", "settings": {"range": value}}}]})

    unsorted = make_dataclass("Range", ["low", "high"])(1, 2)
    assert with_setting(unsorted).digest == with_setting({"low": 1, "high": 2}).digest
    misspelt = spec().private.model_copy(update={"user_breif": "x"})
    assert spec().model_copy(update={"private": misspelt}).private_json_and_digest() == spec().private_json_and_digest()


def test_a_set_is_no_setting_as_its_order_would_change_the_digest():
    with pytest.raises(TypeError, match="set is not JSON"):
        VerifierSpec.of("function", tests="assert f(g)", names={"f", "g"})


@pytest.mark.parametrize(
    ("changes", "problem"),
    [
        ({"prompt": "x"}, "Extra inputs"),
        ({"id": "../up"}, "pattern"),
        ({"tags": ["result:json"]}, "belongs to a lowering"),
        ({"steps": [STEP, STEP]}, "as many private checks"),
        ({"steps": [STEP | {"choices": ["a", "b"]}]}, "choices exactly when"),
        ({"requirements": {"workspace": {"image": "python:latest"}}}, "sha256"),
    ],
)
def test_a_spec_checks_itself(changes, problem):
    with pytest.raises(ValidationError, match=problem):
        spec(**changes)


@pytest.mark.parametrize(
    ("settings", "problem"), [({"expectd": "2"}, "Did you mean 'expected'"), ({"expected": 2}, "valid string")]
)
def test_verifier_settings_are_checked_strictly(settings, problem):
    with pytest.raises(ValueError, match=problem):
        VerifierSpec.of("number", **settings)


@pytest.mark.parametrize("path", ["/etc/x", "../x", "a/../../x", "a\\b", "C:x", "", "a//b"])
def test_a_file_cannot_leave_its_root(path):
    with pytest.raises(ValidationError, match="relative path"):
        File(path=path, text="")


def test_a_linked_file_is_checked_on_read(tmp_path):
    (tmp_path / "x").write_bytes(b"one")
    file = File(path="x", uri=str(tmp_path / "x"), sha256=hashlib.sha256(b"one").hexdigest())
    assert file.read() == b"one"
    (tmp_path / "x").write_bytes(b"two")
    with pytest.raises(CompendiumError, match="has changed"):
        file.read()
