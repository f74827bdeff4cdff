"""A marker planted in the private part shows in nothing that a model is given."""

import json

import pytest

import compendium
from compendium.compiler.targets import TARGETS
from compendium.spec.files import File
from compendium.spec.private import Check, Private, VerifierSpec
from tests.support.files import store, tree

MARKER = "PLANTED7391"
# What a target keeps from the agent.
HIDDEN = {"dataset", "tests", "solution"}


def planted(spec):
    check = Check(
        verifier=VerifierSpec.of("text", expected=MARKER),
        oracle=json.dumps([{"name": MARKER, "arguments": {}}]),
        files=(File(path=f"{MARKER}.txt", text=MARKER),),
        unchecked=(MARKER,),
    )
    private = Private(checks=(check,) * len(spec.steps), user_brief=MARKER, row=json.dumps(MARKER))
    return spec.model_copy(update={"private": private})


@pytest.fixture
def marked(dataset, tmp_path):
    return store(tmp_path / "marked", map(planted, compendium.read_specs(dataset)))


@pytest.mark.parametrize("target", TARGETS.bundled)
def test_in_exports(marked, target, tmp_path):
    compendium.lower(marked, tmp_path / "export", target=target, encoding="all")
    public = {path: data for path, data in tree(tmp_path / "export").items() if HIDDEN.isdisjoint(path.split("/"))}
    assert len(public) > 1
    assert [path for path, data in public.items() if MARKER in path or MARKER.encode() in data] == []
    assert MARKER in next(compendium.read_specs(tmp_path / "export")).model_dump_json()


def test_in_requests(marked, serve, tmp_path):
    model = serve(lambda request: "No idea.")
    result = compendium.run(marked, tmp_path / "run", encoding="all", **model.launch)
    assert len(model.requests) == result["attempts"] > 0
    assert MARKER not in json.dumps([model.requests, model.seen])
