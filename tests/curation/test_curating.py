"""Tags, measured difficulty, mixes and composed tasks."""

import json
from collections import Counter

import pytest

import compendium
from compendium.spec.tags import matches, spec_tags
from tests.support.examples import import_example
from tests.support.files import store, sums, table, tree, write_lines
from tests.support.planted import choice, number
from tests.support.server import adds, in_turn


def specs(folder):
    return list(compendium.read_specs(folder))


def tagged(one, *tags):
    return one.model_copy(update={"tags": spec_tags(tags)})


def test_only_the_most_specific_subject_is_kept_and_parents_match():
    given = ["subject:calculus", "subject:calculus.integration", "artifact:Text/X-YAML; charset=utf-8"]
    assert spec_tags(given) == ("artifact:application/yaml", "subject:calculus.integration")
    wanted = ["subject:calculus", "subject:", "subject:calc", "subject:calculus.integration.parts"]
    assert [matches("subject:calculus.integration", one) for one in wanted] == [True, True, False, False]
    for tag in ("competency:formatting", "competency:json-output", "result:boxed"):
        with pytest.raises(ValueError, match=tag):
            spec_tags([tag])


def test_structure_needs_no_model(tmp_path):
    import_example("task/steps.yaml", tmp_path / "data")
    compendium.tag(tmp_path / "data", tmp_path / "tagged")
    before, after = specs(tmp_path / "data")[0], specs(tmp_path / "tagged")[0]
    assert {"shape:multi-step", "interaction:shell", "state:workspace", "context:text/plain"} <= set(after.tags)
    assert (after.digest, after.labels) == (before.digest, ())


def test_a_model_sees_nothing_private_and_its_labels_are_checked(serve, cli, tmp_path):
    good = '{"tags": ["subject:arithmetic.addition", "competency:calculation"]}'
    model = serve(lambda request: '{"tags": ["competency:formatting"]}' if "is 2 +" in str(request) else good)
    argv = ["tag", sums(tmp_path), "-o", tmp_path / "tagged", *model.flags, "--json"]
    outcome = cli(*argv)
    assert (outcome.code, outcome.json["labelled"], outcome.json["unlabelled"]) == (1, 2, 1)
    assert "101" not in json.dumps(model.requests)
    (labels,) = specs(tmp_path / "tagged")[0].labels
    assert (labels.model, labels.method, len(labels.tags)) == ("scripted", "model-labelled", 2)
    model.script, model.requests[:] = in_turn(good), []
    assert (cli(*argv).code, len(model.requests)) == (0, 1)


def test_prompts_answered_elsewhere(cli, tmp_path):
    data = sums(tmp_path)
    prompts = list(map(json.loads, cli("tag", data, "--prompts").out.splitlines()))
    assert "What is 2 + 100?" in prompts[2]["prompt"]
    lines = [{"task_id": one["task_id"], "response": '{"tags": ["subject:sums"]}'} for one in prompts]
    argv = ["tag", data, "-o", tmp_path / "tagged", "--model", "far", "--labels", tmp_path / "labels.jsonl"]
    write_lines(argv[-1], [*lines[:2], lines[2] | {"response": '{"tags": ["mood:calm"]}'}])
    cli(*argv).refused("line 3", "mood:calm")
    write_lines(argv[-1], lines)
    assert cli(*argv, "--json").json["coverage"]["counts"]["subject"] == {"sums": 3}


def test_difficulty_is_measured_and_filters_a_mix(serve, cli, tmp_path):
    data, half = sums(tmp_path), in_turn("101", "0", "101", "0")
    model = serve(lambda request: {"100": "100", "102": "x"}.get(adds(request)) or half(request))
    compendium.run(data, tmp_path / "run", samples=4, concurrency=1, **model.launch)
    compendium.tag(data, tmp_path / "tagged", runs=[tmp_path / "run"])
    found = [(one.tags[0], one.pass_rates[0].model, one.pass_rates[0].rate) for one in specs(tmp_path / "tagged")]
    assert found == [
        (f"difficulty:{name}", "scripted", rate) for name, rate in (("easy", 1), ("medium", 0.5), ("hard", 0))
    ]
    for wanted in ({"pass_rate": (0.1, 0.9)}, {"difficulty": ["medium"]}):
        compendium.mix(tmp_path / "tagged", output=tmp_path / "mix", **wanted)
        assert [one.source.row for one in specs(tmp_path / "mix")] == [1]
    compendium.run(data, tmp_path / "oracle", agent="oracle")
    cli("tag", data, "-o", tmp_path / "tagged", "--runs", tmp_path / "oracle").refused("no model's run")


def test_coverage_shows_empty_cells(tmp_path):
    made = [tagged(number("a", 1), "subject:art.clay", "shape:x"), tagged(number("b", 1), "subject:law", "shape:y")]
    crossed = compendium.show(store(tmp_path / "data", made), coverage=["subject", "shape"])["coverage"]["table"]
    assert crossed["empty"] == [["art", "y"], ["art.clay", "y"], ["law", "x"]]


def test_a_mix_keeps_its_weights_its_provenance_and_its_bytes(cli, tmp_path):
    numbers = store(tmp_path / "n", [tagged(number(f"n{n}", n), f"subject:s.{n % 2}") for n in range(100)])
    choices = store(tmp_path / "c", [choice(f"c{n}", n) for n in range(30)])
    for name, seed in (("a", 1), ("b", 1), ("other", 2)):
        compendium.mix(numbers, choices, output=tmp_path / name, weights=[3, 1], size=40, seed=seed)
    mixed = specs(tmp_path / "a")
    assert Counter(one.id[0] for one in mixed) == {"n": 30, "c": 10}
    assert all(one in specs(numbers) + specs(choices) for one in mixed)
    assert tree(tmp_path / "a") == tree(tmp_path / "b")
    assert {one.id for one in mixed} != {one.id for one in specs(tmp_path / "other")}
    assert (
        compendium.mix(numbers, choices, output=tmp_path / "a", tags=["subject:s"], without_tags=["subject:s.1"])[
            "specs"
        ]
        == 50
    )
    cli("mix", numbers, choices, "-o", tmp_path / "a", "--weights", "1,1", "--size", 100).refused("at most 60")
    cli("mix", numbers, "-o", tmp_path / "a", "--tag", "subject:none").refused("100 by tag")


def test_near_duplicates_stay_on_one_side(tmp_path):
    made = [
        number(f"n{n}", n, more=more).model_copy(update={"id": f"n{n}-{len(more)}"})
        for n in range(50)
        for more in ("", " Go.")
    ]
    assert compendium.mix(store(tmp_path / "data", made), output=tmp_path / "mix", test=0.2)["splits"] == {
        "train": 80,
        "test": 20,
    }
    train, test = ({one.id.partition("-")[0] for one in specs(tmp_path / "mix" / side)} for side in ("train", "test"))
    assert train.isdisjoint(test)


def test_a_composed_task_names_its_parents_and_scores_each_step(serve, cli, tmp_path):
    data = sums(tmp_path, 5)
    assert compendium.compose(data, tmp_path / "joined")["skipped"] == {"too few tasks fit with it": 1}
    assert specs(tmp_path / "joined")[0].source.parents == tuple(one.id for one in specs(data)[:2])
    compendium.run(tmp_path / "joined", tmp_path / "run", **serve(adds).launch)
    assert [row["reward"] for row in table(tmp_path / "run")] == [0.5, 0.5]
    cli("compose", tmp_path / "joined", "-o", tmp_path / "again").refused("several steps")


def test_a_dataset_that_grows_keeps_its_split(tmp_path):
    rows = [{"q": " ".join(f"word{n * k}x{n}" for k in range(1, 9)), "a": n} for n in range(101)]
    tests = []
    for given in (rows[1:], rows):
        source = write_lines(tmp_path / "rows.jsonl", given)
        compendium.import_corpus("table", source, tmp_path / "data", prompt="q", answer="a", kind="number")
        compendium.mix(tmp_path / "data", output=tmp_path / "mix", test=20)
        tests.append({spec.steps[0].instructions for spec in compendium.read_specs(tmp_path / "mix" / "test")})
    assert len(tests[0] & tests[1]) >= 19
