import hashlib
import json
import subprocess
import sys
import tarfile

import pytest

import compendium
from compendium.spec.files import File
from compendium.spec.public import Requirements, Workspace
from compendium.store.location import Location
from tests.support.examples import SOURCES, import_example
from tests.support.files import store, sums, table, tree, write_lines
from tests.support.hub import TOKEN, hub
from tests.support.planted import number
from tests.support.processes import listening
from tests.support.server import adds


@pytest.fixture
def data(tmp_path):
    import_example("gsm8k/word-problems.jsonl", tmp_path / "data")
    return tmp_path / "data"


def specs(where):
    return list(compendium.read_specs(where))


def test_datasets_loads_each_config_and_split(data, tmp_path):
    import datasets

    compendium.mix(data, output=tmp_path / "mix", test=2)
    compendium.publish(tmp_path / "mix", out := tmp_path / "out", encoding="plain,boxed")
    loaded = {
        name: datasets.load_dataset(str(out), name, cache_dir=tmp_path / "cache")
        for name in ("specs", "lowerings", "rejections")
    }
    assert {name: one.num_rows for name, one in loaded.items()} == {
        "specs": {"train": 3, "test": 2},
        "lowerings": {"train": 6, "test": 4},
        "rejections": {"train": 1},
    }
    first = loaded["lowerings"]["test"][0]
    assert json.loads(first["messages"]) == compendium.show(out, first["id"])["lowering"]["messages"]
    assert (specs(out / "test"), len(specs(out))) == (specs(tmp_path / "mix" / "test"), 5)
    assert compendium.run(out / "test", tmp_path / "run", agent="oracle")["statuses"]["graded"] == 4
    compendium.publish(out, tmp_path / "again")
    assert tree(tmp_path / "again") == tree(out)


def test_lower_gives_back_the_tasks_of_the_archives(tmp_path):
    parts = [import_example(name, tmp_path / name)["dataset"] for name in ("task/steps.yaml", "bfcl/BFCL_kitchen.json")]
    compendium.mix(*parts, output=tmp_path / "mix")
    assert compendium.publish(tmp_path / "mix", tmp_path / "out", base_image="python:3.12")["harbor_tasks"] == 5
    (archive,) = (tmp_path / "out" / "harbor").iterdir()
    with tarfile.open(archive) as tar:
        tar.extractall(tmp_path / "unpacked", filter="data")
        assert sum(one.isfile() for one in tar if one.name.endswith("grader.zip")) == 1
    compendium.lower(tmp_path / "out", tmp_path / "export", target="harbor")
    lowered, unpacked = tmp_path / "export" / "tasks", tmp_path / "unpacked" / "tasks"
    assert tree(unpacked) == tree(lowered)
    assert all(
        (unpacked / path).stat().st_mode & 0o100 == (lowered / path).stat().st_mode & 0o100 for path in tree(lowered)
    )


def test_the_card_warns_of_licences_and_keeps_text_as_text(tmp_path):
    def of(name, license):
        return (one := number(f"n{len(name)}", 1)).model_copy(
            update={"source": one.source.model_copy(update={"dataset": name, "license": license})}
        )

    made = [of("a|<b>", None), of("shop", "CC-BY-NC-4.0"), of("own", "Ours alone"), of("free one", "MIT")]
    warnings = compendium.publish(store(tmp_path / "data", made), tmp_path / "out")["warnings"]
    assert [text.split()[0] for text in warnings] == ["a|<b>", "shop", "own"]
    card = (tmp_path / "out" / "README.md").read_text()
    assert "forbids commercial use" in card
    assert (r"| a\|\<b\> | unknown | 1 |" in card, "<b>" in card, "config_name: rejections" in card) == (
        True,
        False,
        False,
    )


def test_a_held_out_set_is_run_by_anyone_and_graded_by_its_owner(serve, cli, tmp_path):
    compendium.publish(whole := sums(tmp_path), public := tmp_path / "public", public_only=True)
    assert compendium.run(public, tmp_path / "run", **serve(adds).launch)["statuses"]["invalid_task"] == 3
    assert {row["reason"] for row in table(tmp_path / "run")} == {"withheld"}
    assert compendium.grade(whole, tmp_path / "run", tmp_path / "graded")["score"] == 1
    assert compendium.lower(public, tmp_path / "chat", target="chat")["lowerings"] == 3
    compendium.mix(public, output=tmp_path / "mix")
    for dataset in (public, tmp_path / "mix"):
        cli("audit", dataset).refused("no private part")
        cli("lower", dataset, "-o", tmp_path / "x", "--target", "harbor").refused("no private part")


def test_nothing_in_a_public_copy_depends_on_the_golds(tmp_path):
    for name, gold in (("one", 1), ("other", 2)):
        rows = [{"q": "How many?", "a": gold}, {"q": "And now?", "a": 5}, {"q": "", "a": gold}]
        source = write_lines(tmp_path / "rows.jsonl", rows)
        compendium.import_corpus("table", source, tmp_path / "data", prompt="q", answer="a", kind="number")
        compendium.compose(tmp_path / "data", tmp_path / "joined")
        compendium.mix(tmp_path / "data", tmp_path / "joined", output=tmp_path / "mix")
        compendium.publish(tmp_path / "mix", tmp_path / name, public_only=True)
    assert tree(tmp_path / "one") == tree(tmp_path / "other")


@pytest.mark.parametrize(
    ("workspace", "uri", "words"),
    [
        ({"image": f"localhost:5000/mine@sha256:{'0' * 64}"}, None, "Push it"),
        ({"build_context": [File(path="Dockerfile", text=f"FROM sha256:{'0' * 64}\n")]}, None, "Push it"),
        ({"build_context": [File(path="Dockerfile", text="FROM --platform=a 0123456789ab AS b\n")]}, None, "Push it"),
        ({}, "/data/a.csv", "Embed"),
        ({}, "file:///data/a.csv", "Embed"),
        ({}, "https://me:hush@example.org/a.csv", "secret"),
    ],
)
def test_what_only_this_machine_has_is_refused(workspace, uri, words, cli, tmp_path):
    spec, files = number("n", 1), (File(path="a.csv", uri=uri, sha256=hashlib.sha256().hexdigest()),) if uri else ()
    changed = {
        "requirements": Requirements(workspace=Workspace(**workspace)),
        "steps": (spec.steps[0].model_copy(update={"files": files}),),
    }
    outcome = cli("publish", store(tmp_path / "data", [spec.model_copy(update=changed)]), tmp_path / "out")
    outcome.refused("'n'", words)
    assert "hush" not in outcome.err
    assert not (tmp_path / "out").exists()


def test_a_publish_that_is_cut_at_any_write_leaves_a_whole_version_and_resumes(data, monkeypatch, cli, tmp_path):
    compendium.publish(new := sums(tmp_path), tmp_path / "wanted")
    write, out = Location.write, tmp_path / "out"
    for allowed in range(6):
        compendium.publish(data, out)
        left = iter(range(allowed))

        def cut(place, content, left=left):
            if place.path.startswith(str(out)) and next(left, None) is None:
                raise KeyboardInterrupt
            write(place, content)

        with monkeypatch.context() as patch:
            patch.setattr(Location, "write", cut)
            assert cli("publish", new, out).code == 130
        assert specs(out) == specs(data)
        assert all(
            (out / line.split()[-1]).exists()
            for line in (out / "README.md").read_text().splitlines()
            if line.endswith(".parquet")
        )
        assert sum(not file["sent"] for file in compendium.publish(new, out)["files"]) == min(allowed, 4)
        assert tree(out) == tree(tmp_path / "wanted")


def test_a_dry_run_and_a_strangers_folder_are_left_alone(data, cli, tmp_path):
    assert "send specs/train-00000-" in cli("publish", data, tmp_path / "out", "--dry-run").out
    assert not (tmp_path / "out").exists()
    cli("publish", data, data).refused("another output")
    cli("publish", data, tmp_path).refused("did not make")
    cli("publish", data, tmp_path / "out", "--visibility", "public").refused("--public-only")


def test_golds_are_neither_lost_nor_let_out_by_publishing_again(data, cli, tmp_path):
    compendium.publish(data, out := tmp_path / "out", harbor=False, description="\udc80")
    cli("publish", out, f"{out}/", "--public-only").refused("replaced")
    (out / "tasks").mkdir()
    cli("publish", data, out, "--public-only").refused("out/tasks", "private part")
    compendium.publish(data, url := f"memory://{out}", public_only=True)
    cli("publish", data, url).refused("held-out")


def test_the_hub(data, cli, monkeypatch, tmp_path):
    with hub({}) as server:
        monkeypatch.setenv("HF_ENDPOINT", server.url)
        monkeypatch.setenv("HF_TOKEN", "hf_other")
        cli("publish", data, "hf://me/sums").refused("HF_TOKEN")
        monkeypatch.setenv("HF_TOKEN", TOKEN)
        server.room = 2
        cli("publish", data, "hf://me/sums").refused("resumes")
        assert list(server.repos["me/sums"]["files"]) == [".gitattributes"]
        server.room = None
        arrived = len(server.large)
        server.asked.clear()
        assert cli("publish", data, "hf://me/sums").code == 0
        assert sum(path.startswith("/lfs/") for path in server.asked) == len(server.large) - arrived < len(server.large)
        assert (server.repos["me/sums"]["private"], server.validated[-1]["license"]) == (True, "unknown")
        assert specs("hf://me/sums") == specs(data)
        cli("publish", data, "hf://me/sums", "--public-only").refused("history")
        assert cli("publish", sums(tmp_path), "hf://me/sums", "--visibility", "public").code == 0
        assert (len(server.repos["me/sums"]["files"]), server.repos["me/sums"]["private"]) == (7, False)
        cli("publish", data, "hf://me/sums").refused("is public")
        server.repos["me/sums"]["files"]["manifest.json"] = b'{"published": 2024}'
        cli("publish", data, "hf://me/sums", "--visibility", "public").refused("did not make")


def test_import_run_and_publish_on_s3(monkeypatch):
    import s3fs

    with listening(sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p") as url:
        given = {"ENDPOINT_URL": url, "ACCESS_KEY_ID": "a", "SECRET_ACCESS_KEY": "b", "EC2_METADATA_DISABLED": "true"}
        for name, value in given.items():
            monkeypatch.setenv(f"AWS_{name}", value)
        (bucket := s3fs.S3FileSystem(skip_instance_cache=True)).mkdir("tasks")
        bucket.put(str(SOURCES / "gsm8k" / "word-problems.jsonl"), "tasks/rows.jsonl")
        script = """import compendium as c
c.import_corpus("gsm8k", "s3://tasks/rows.jsonl", "s3://tasks/data")
c.mix("s3://tasks/data", output="s3://tasks/mix", test=2)
c.publish("s3://tasks/data", "s3://tasks/out")
c.publish("s3://tasks/mix", "s3://tasks/out", encoding="all")
c.run("s3://tasks/out/test", "s3://tasks/run", agent="oracle")
from compendium.reporting.view.pages import Pages, Shelf
assert "1 to 10 of 10" in Pages(Shelf(["s3://tasks/run"])).get(["runs", "run"], {})
print(c.report("s3://tasks/run")["runs"][0]["score"])"""
        assert subprocess.check_output([sys.executable, "-c", script], text=True) == "1.0\n"
        assert len(bucket.find("tasks/out")) == 9


@pytest.mark.parametrize("public_only", [False, True])
def test_a_publication_is_the_same_at_any_number_of_workers(public_only, tmp_path, monkeypatch):
    monkeypatch.setattr("compendium.store.tables.GROUP_ROWS", 2)
    monkeypatch.setattr("compendium.store.tables.SHARD_ROWS", 4)
    specs = []
    for at, spec in enumerate(compendium.read_specs(sums(tmp_path, 11))):
        large = File.of("data.txt", str(at // 2).encode() * 20_000)
        check = spec.private.checks[0].model_copy(update={"files": (large,)})
        specs.append(spec.model_copy(update={"private": spec.private.model_copy(update={"checks": (check,)})}))
    dataset = store(tmp_path / "tasks", specs)
    monkeypatch.undo()  # A worker would not see it.
    monkeypatch.setattr("compendium.store.tables.SHARD_ROWS", 4)
    for cores in (1, 2):
        monkeypatch.setattr("compendium.workers.cores", lambda cores=cores: cores)
        made = compendium.publish(dataset, tmp_path / str(cores), public_only=public_only)
        assert (made["lowerings"], made["harbor_tasks"]) == (11, 0 if public_only else 11)
    assert len(list((tmp_path / "2" / "lowerings").iterdir())) == 3
    assert tree(tmp_path / "1") == tree(tmp_path / "2")
    assert [row["task_id"] for row in table(tmp_path / "2", "lowerings")] == [spec.id for spec in specs]
