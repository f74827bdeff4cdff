import json
import uuid

import pytest

import compendium
from compendium.spec.private import VerifierSpec
from compendium.store import tables
from tests.support.files import store, sums, tree

TABLE = ["--prompt", "q", "--answer", "a", "--kind", "number"]


def test_shards_keep_the_order(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "SHARD_ROWS", 4)
    dataset = sums(tmp_path, 10)
    assert len(list((dataset / "specs").iterdir())) == 3
    assert [spec.source.row for spec in compendium.read_specs(dataset)] == list(range(10))
    assert compendium.run(dataset, tmp_path / "run", agent="oracle")["attempts"] == 10


def test_huge_texts_and_integers_are_kept(tmp_path):
    spec = next(compendium.read_specs(sums(tmp_path))).model_dump()
    spec["steps"][0]["instructions"] = "long " * 1_000_000
    spec["private"]["checks"][0]["verifier"] = VerifierSpec(kind="elsewhere", settings={"n": 10**30 + 1})
    spec = compendium.TaskSpec(**spec)
    assert list(compendium.read_specs(store(tmp_path / "made", [spec]))) == [spec]


def test_every_command_works_on_an_fsspec_url(tmp_path, monkeypatch, cli):
    monkeypatch.setenv("HOME", str(tmp_path))
    sums(tmp_path)
    url = f"memory://{uuid.uuid4().hex}"
    assert cli("import", "table", tmp_path / "sums.jsonl", "-o", f"{url}/data", *TABLE).code == 0
    assert cli("lower", f"{url}/data", "-o", f"{url}/export", "--target", "harbor", "--encoding", "all").code == 0
    for resumed in (0, 15):
        assert cli("run", f"{url}/export", "-o", f"{url}/run", "--agent", "oracle", "--json").json["resumed"] == resumed
    assert compendium.report(f"{url}/run")["runs"][0]["score"] == 1


def test_a_stranger_s_folder_is_never_overwritten(tmp_path, cli):
    dataset = sums(tmp_path)
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "manifest.json").write_text("{}")
    (dataset / "notes.txt").write_text("mine")
    before = tree(tmp_path)
    cli("import", "table", tmp_path / "sums.jsonl", "-o", tmp_path / "mine", *TABLE).refused("did not make")
    cli("import", "table", tmp_path / "sums.jsonl", "-o", dataset, *TABLE).refused("notes.txt")
    cli("run", dataset, "-o", tmp_path / "mine", "--agent", "null").refused("did not make")
    cli("lower", dataset, "-o", dataset, "--target", "chat").refused("holds a dataset")
    assert tree(tmp_path) == before


def test_a_failed_import_leaves_the_earlier_dataset_whole(tmp_path, cli):
    dataset = sums(tmp_path)
    (tmp_path / "sums.jsonl").write_text('{"q": "Why?", "a": "because"}\n')
    before = tree(tmp_path)
    cli("import", "table", tmp_path / "sums.jsonl", "-o", dataset, *TABLE).refused("no row became a task")
    assert tree(tmp_path) == before


@pytest.mark.parametrize(("change", "problem"), [({"format_version": 99}, "Upgrade"), ({"specs": 4}, "says 4")])
def test_a_manifest_that_does_not_fit_is_refused(tmp_path, cli, change, problem):
    manifest = sums(tmp_path) / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | change))
    cli("run", manifest.parent, "-o", tmp_path / "run", "--agent", "null").refused(problem)


def test_a_damaged_shard_is_named(tmp_path, cli):
    (sums(tmp_path) / "specs" / "part-00000.parquet").write_bytes(b"PAR1")
    cli("show", tmp_path / "sums").refused("part-00000.parquet", "damaged")
