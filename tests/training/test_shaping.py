"""Shaping changes what is trained on, and never a verdict."""

import json
import re

import pyarrow.parquet as pq
import pytest

import compendium as cp
from compendium.errors import CompendiumError
from compendium.training import metric_names
from compendium.training.shaping import Shaping, share_without_signal
from tests.support.files import table
from tests.support.needs import ROOT, program

KEY = "sums-000001.boxed"


@pytest.fixture
def sums():
    rows = [{"q": f"What is {n} + {n}? " + "xyz"[n % 3] * n, "a": 2 * n} for n in range(8)]
    return cp.Dataset.from_rows(rows, prompt="q", answer="a", kind="number", name="sums")


def test_the_archive_keeps_both_figures(sums, tmp_path):
    options = {"length_penalty": 0.5, "free_tokens": 100, "truncation_penalty": 0.25, "no_answer_penalty": 1}
    options |= {"metric_weights": {"right_in_other_encoding": 0.125}, "archive": tmp_path / "run"}
    with cp.Rewards(sums, **options) as rewards:
        replies, ends = [r"\boxed{2}", r"\boxed{2}", "2", r"\boxed{3}"], ["stop", "stop", "stop", "length"]
        scores = rewards.score([KEY] * 4, replies, ends, lengths=[50, 1100, 1, 600])
    assert scores == [1, 0.5, -0.875, -0.5]
    rows = table(tmp_path / "run")
    assert [(row["reward"], row["training_reward"]) for row in rows] == list(zip([1, 1, None, 0], scores, strict=True))
    assert [sum(json.loads(row["reward_parts"]).values()) for row in rows] == scores
    assert cp.report(tmp_path / "run")["runs"][0]["score"] == 0.5


def test_a_function_gives_the_final_reward(sums):
    with cp.Rewards(sums, shape=lambda sample: 2 * sample.reward - 1 - sample.reply.count("!")) as rewards:
        assert rewards.score([KEY] * 2, [r"\boxed{2}", r"\boxed{3}!"]) == [1, -2]


def test_a_broken_task_gives_no_signal_whatever_its_lengths():
    verifier = {"kind": "stdio", "settings": {"inputs": [""], "outputs": ["1"]}}
    broken = cp.Dataset.from_tasks(
        [cp.Task(instructions="Print 1.", kind="code", answer="print(2)", verifier=verifier)]
    )
    with cp.Rewards(broken, length_penalty=1) as rewards, pytest.warns(RuntimeWarning):
        assert rewards.score(["tasks-000000.plain"] * 2, ["a", "b"], lengths=[1, 900]) == [0, 0]


@pytest.mark.parametrize("options", [{"length_penalty": 1}, {"truncation_penalty": 1}, {"no_answer_penalty": -1}])
def test_a_penalty_is_never_guessed(options, sums):
    with pytest.raises(cp.CompendiumError, match=next(iter(options))), cp.Rewards(sums, **options) as rewards:
        rewards.score([KEY], ["2"])


def test_groups_with_no_signal():
    assert share_without_signal("aabbcc", [1, 0, 1, 1, None, 1]) == 2 / 3


@pytest.mark.parametrize("target", ["trl", "verl", "skyrl", "verifiers"])
def test_an_export_validates_on_a_mix_s_test_split(target, sums, tmp_path):
    held = cp.mix(sums, output=tmp_path / "mix", test=0.25)["splits"]["test"]
    made = cp.lower(tmp_path / "mix", tmp_path / "out", target=target)
    counts = [pq.read_metadata(tmp_path / "out" / name).num_rows for name in ("prompts.parquet", "validation.parquet")]
    assert (counts, made["is_audited"]) == ([8 - held, held], False)
    usage = (tmp_path / "out" / "USAGE.md").read_text()
    assert "has not been audited" in usage and "no validation set" not in usage
    spec = cp.Dataset.open(tmp_path / "mix" / "test")[0]
    with cp.Rewards(tmp_path / "out") as rewards:
        assert rewards.score([f"{spec.id}.plain"], [spec.private.checks[0].oracle]) == [1]


@pytest.mark.parametrize("options", [{"metric_weights": {"a": float("nan")}}, {"shape": 5}, {"shape": "math:pi"}])
def test_shaping_that_can_give_no_number_is_refused_at_once(options):
    with pytest.raises(CompendiumError, match=next(iter(options))):
        Shaping(**options)


def test_a_metric_that_no_task_gives_is_refused_at_once(sums):
    with pytest.raises(CompendiumError, match=r"'right_in_other_encodng'. Did you mean 'right_in_other_encoding'"):
        cp.Rewards(sums, metric_weights={"right_in_other_encodng": 1})
    part = {"name": "city", "kind": "text", "settings": {"expected": "Lima"}}
    verifier = {"kind": "combined", "settings": {"parts": [part, part | {"name": "again"}]}}
    step = {"instructions": "Name it.", "kind": "text", "answer": "Lima", "verifier": verifier}
    data = sums + cp.Dataset.from_tasks([step | {"name": "one"}, {"name": "two", "steps": [step, step]}])
    with cp.Rewards(data, metric_weights={"city": 1, "city.token_f1": 2, "step_2.city": 4}) as rewards:
        assert rewards.score(["tasks-one.plain"], ["Lima"]) == [4]
    for name in ("citty", "city.f1", "step_3", "step_1.town"):
        with pytest.raises(CompendiumError, match=f"no task gives the metric '{name}'"):
            cp.Rewards(data, metric_weights={name: 1})


def test_a_metric_that_a_reward_function_never_gives_is_warned_of(monkeypatch):
    def brief(answer):
        return {"reward": 1, "brevity": 1 / len(answer)}

    program("bwrap")
    monkeypatch.setattr(metric_names, "SAMPLES_BEFORE_WARNING", 2)
    data = cp.Dataset.from_tasks([cp.Task(name="a", instructions="Say it.", kind="text", verifier=cp.reward(brief))])
    warned = pytest.warns(RuntimeWarning, match="none of 2 graded samples has had 'brevty'. Check")
    with cp.Rewards(data, metric_weights={"brevity": 1, "brevty": 1}) as rewards, warned:
        assert rewards.score(["tasks-a.plain"] * 2, ["ab", "abcd"]) == [1.5, 1.25]


def test_every_metric_of_the_docs_can_be_weighted():
    listed = (ROOT / "docs" / "reference" / "grading.md").read_text().partition("# Metrics")[2].partition("\n#")[0]
    names = {name for row in re.findall(r"(?m)^\| (`.*?) \|", listed) for name in re.findall(r"`([a-z_]+|\w+f1)`", row)}
    assert names and names <= set(metric_names.BUNDLED_METRICS)
