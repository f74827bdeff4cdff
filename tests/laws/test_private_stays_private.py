"""A marker planted in the private part shows in nothing that a model is given."""

import json

import pytest

import compendium
from compendium.compiler.targets import TARGETS, TRAINERS
from compendium.spec.files import File
from compendium.spec.private import Check, VerifierSpec
from tests.support.examples import exported
from tests.support.files import store, table, tree
from tests.support.server import calling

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
    secrets = {"checks": (check,) * len(spec.steps), "user_brief": MARKER * spec.requirements.user or None}
    private = spec.private.model_copy(update=secrets | {"row": json.dumps(MARKER)})
    return spec.model_copy(update={"private": private})


@pytest.fixture
def marked(dataset, tmp_path):
    return store(tmp_path / "marked", map(planted, compendium.read_specs(dataset)))


@pytest.mark.parametrize("target", TARGETS.bundled)
def test_in_exports(marked, target, tmp_path):
    if not exported(marked, tmp_path / "export", target):
        assert not (tmp_path / "export").exists()
        return
    assert target not in TRAINERS or MARKER not in repr(table(tmp_path / "export", "prompts.parquet"))
    public = {path: data for path, data in tree(tmp_path / "export").items() if HIDDEN.isdisjoint(path.split("/"))}
    assert len(public) > 1
    assert [path for path, data in public.items() if MARKER in path or MARKER.encode() in data] == []
    assert MARKER in next(compendium.read_specs(tmp_path / "export")).model_dump_json()


def test_in_requests_and_tool_results(marked, judge, serve, tmp_path):
    def pries(request):
        """Calls each tool once. A shell searches all that it can write to or that is made for it."""
        if request["messages"][-1]["role"] == "tool" or not request.get("tools"):
            return "No idea."
        search = (
            "env; ls -R /app /tests /logs /tmp; grep -rs . /app /tests /logs /tmp; cat /proc/*/cmdline | tail -c 999"
        )
        names = [tool["function"]["name"] for tool in request["tools"]]
        return calling(*((name, {"command": search} if name == "bash" else {}) for name in names))

    model = serve(pries)
    result = compendium.run(marked, tmp_path / "run", encoding="all", **model.launch, **judge.running)
    assert len(model.requests) >= result["attempts"] > 0
    assert MARKER not in json.dumps([model.requests, model.seen])


def test_in_a_public_only_copy(marked, tmp_path):
    compendium.publish(marked, public := tmp_path / "public", public_only=True, encoding="all")
    tables = repr([table(public, name) for name in ("specs", "lowerings", "rejections")])
    whole = tables.encode() + b"".join(tree(public).values())
    for spec in compendium.read_specs(marked):
        assert spec.id in tables
        hashes = [spec.digest, spec.source.revision, *(seed.hash() for seed in spec.private.seeds.values())]
        hashes += [file.hash() for seed in spec.private.seeds.values() for file in seed.files]
        assert [secret for secret in (MARKER, *hashes) if secret.encode() in whole] == []
