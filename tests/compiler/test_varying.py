import json
from collections import Counter

import pytest

import compendium
from compendium.compiler.lowering import Compiler
from compendium.compiler.varying import Varying
from compendium.spec.variants import as_shown
from tests.support.files import store, table, write_lines
from tests.support.planted import choice


def drawn(spec, seed=1, epoch=0, encodings=None):
    (lowering,) = Compiler(encodings, varying=Varying(seed, epoch)).lowerings(spec)
    return lowering


def test_encodings_follow_their_weights_and_epochs_differ():
    made = [choice(f"c{n}", n) for n in range(400)]
    counts = Counter(drawn(one, encodings="plain=3,boxed,json=0").encoding for one in made)
    assert set(counts) == {"plain", "boxed"}
    assert 270 < counts["plain"] < 330
    assert drawn(made[0]) == drawn(made[0])
    prompts = {drawn(made[0], epoch=epoch, encodings="boxed").messages[0]["content"] for epoch in range(60)}
    assert (len({text.rpartition("\n")[2] for text in prompts}), len(prompts) > 30) == (3, True)


@pytest.mark.parametrize(
    ("options", "fixed"),
    [
        (["fig", "oat", "rye", "None of the above"], [3]),
        (["fig", "oat", "all of these", "rye"], [2, 3]),
        (["fig", "oat", "rye", "Both A and B"], [0, 1, 2, 3]),
        (["fig", "oat", "rye", "(a) or (c)"], [0, 1, 2, 3]),
        (["fig", "oat", "rye", "The first two"], [0, 1, 2, 3]),
        (["fig", "oat", "rye", "A through C"], [0, 1, 2, 3]),
        (["fig", "oat", "rye", "Both 1 and 2 are correct"], [0, 1, 2, 3]),
        (["fig", "oat", "b", "a"], [0, 1, 2, 3]),
        (["fig", "oat", "rye", "Todas las anteriores"], [3]),
        (["fig", "oat", "rye", "a bean"], []),
    ],
)
def test_the_gold_follows_and_options_that_lean_on_order_stay(options, fixed):
    spec = choice("c", 1, options)
    shown = [as_shown(spec, drawn(spec, seed).variant) for seed in range(40)]
    assert {one.steps[0].choices["ABCD".index(one.private.checks[0].oracle)] for one in shown} == {"oat"}
    assert [at for at in range(4) if len({one.steps[0].choices[at] for one in shown}) == 1] == fixed


def test_a_result_rebuilds_its_prompt_and_is_graded_as_shown(serve, cli, tmp_path):
    data = store(tmp_path / "data", [choice(f"c{n}", 0, ["fig", "oat", "rye", "pea"]) for n in range(12)])

    def picks_fig(request):
        return next(line[0] for line in request["messages"][0]["content"].splitlines() if line.endswith(". fig"))

    assert (
        compendium.run(data, tmp_path / "run", vary=5, epoch=2, encoding="plain", **serve(picks_fig).launch)["score"]
        == 1
    )
    rows = table(tmp_path / "run")
    assert len({row["answer"] for row in rows}) > 2
    for row in rows:
        assert compendium.show(data, row["lowering_id"])["lowering"]["messages"] == json.loads(row["messages"])[:-1]
    assert compendium.grade(data, tmp_path / "run", tmp_path / "again")["score"] == 1
    lines = [
        {name: row[name] for name in ("task_id", "encoding", "variant")} | {"response": row["answer"]} for row in rows
    ]
    assert compendium.grade(data, write_lines(tmp_path / "lines.jsonl", lines), tmp_path / "lines")["score"] == 1
    cli("run", data, "-o", tmp_path / "run", "--agent", "oracle", "--epoch", 1).refused("--vary")
    cli("lower", data, "-o", tmp_path / "x", "--target", "chat", "--encoding", "plain=2").refused("--vary")


def test_replies_to_an_export_are_never_graded_in_another_order(cli, tmp_path):
    data = store(tmp_path / "data", [choice(f"c{n}", 0, ["fig", "oat", "rye", "pea"]) for n in range(12)])
    compendium.lower(data, export := tmp_path / "export", target="chat", vary=1, encoding="plain=5,file=0,xml=0.0001")
    configs = list(map(json.loads, (export / "rollouts.jsonl").read_text().splitlines()))
    said = [
        [*one["messages"], {"role": "assistant", "content": "ABCD"[one["variant"][3:].index("A")]}] for one in configs
    ]
    bare = [
        {"task_id": one["task_id"], "encoding": "plain", "response": own}
        for one, own in zip(configs, said, strict=True)
    ]
    named = write_lines(
        tmp_path / "named.jsonl", [line | {"id": one["id"]} for line, one in zip(bare, configs, strict=True)]
    )
    assert compendium.grade(data, named, tmp_path / "run")["score"] == 1
    assert (
        compendium.grade(export / "dataset", write_lines(tmp_path / "bare.jsonl", bare), tmp_path / "run")["score"] == 1
    )
    assert compendium.run(export, tmp_path / "replay", transcripts=tmp_path / "run")["statuses"]["graded"] == 12
    cli("grade", data, tmp_path / "bare.jsonl", "-o", tmp_path / "run").refused("another order")


@pytest.mark.parametrize("given", [{}, {"vary": 5}, {"vary": 5, "epoch": 2}])
def test_a_replay_takes_the_draw_from_the_run(given, tmp_path):
    data = store(tmp_path / "data", [choice(f"c{n}", 0, ["fig", "oat", "rye", "pea"]) for n in range(12)])
    (words := tmp_path / "words.yaml").write_text("encodings: {plain: 'Say it.'}")
    compendium.run(data, tmp_path / "run", agent="oracle", vary=5, epoch=2, encoding="plain=3,xml", words=words)
    compendium.grade(data, tmp_path / "run", tmp_path / "regraded")
    first = [(row["lowering_id"], 1) for row in table(tmp_path / "run")]
    for name in ("run", "regraded"):
        compendium.run(data, replay := tmp_path / f"{name} again", transcripts=tmp_path / name, **given)
        assert [(row["lowering_id"], row["reward"]) for row in table(replay)] == first
