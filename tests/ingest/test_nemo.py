"""Rows of NeMo Gym's shapes that its samples do not show."""

import json

import pytest

import compendium
from tests.support.files import write_lines


def previewed(tmp_path, text, system=None, **keys):
    request = {"input": [{"role": "user", "content": text}], "instructions": system}
    rows = write_lines(tmp_path / "a.jsonl", [{"responses_create_params": request, **keys}])
    return compendium.import_corpus("nemo-gym", rows, preview=True)["preview"][0]


@pytest.mark.parametrize(
    ("text", "asked"),
    [
        ("CCO\n\nHow many donors? Put your answer in double parentheses.", "CCO\n\nHow many donors?"),
        ("Its mass?\n\nGive your answer in kilograms, inside (( )).", "Its mass?\n\nState the answer in kilograms."),
        ("CCO\n\nHow many atoms result?", "CCO\n\nHow many atoms result?"),
    ],
)
def test_a_delivery_sentence_goes_and_the_rest_stays(text, asked, tmp_path):
    assert previewed(tmp_path, text, expected_answer="1", answer_type="float")["steps"][0]["instructions"] == asked


def test_options_that_look_lettered_stay_whole(tmp_path):
    options = [{"A": "A. thaliana"}, {"B": "B. subtilis"}]
    (step,) = previewed(tmp_path, "Which?\nA: A. thaliana\nB: B. subtilis", options=options, expected_answer="B")[
        "steps"
    ]
    assert (step["instructions"], step["choices"]) == ("Which?", ["A. thaliana", "B. subtilis"])


@pytest.mark.parametrize(
    ("keys", "reason"),
    [
        ({"expected_answer": None, "answer_type": "string"}, "missing_gold"),
        ({"expected_answer": ["a", "b"], "answer_type": "string"}, "unparseable_gold"),
        ({"options": [{"A": "x"}, {"B": None}, {"C": "y"}], "expected_answer": "C"}, "malformed_row"),
        ({"expected_answer": "a", "answer_type": "string", "system": "Use \\boxed{}."}, "malformed_row"),
        ({"rubric": [{"question": "Kind?", "pass_criteria": "TRUE"}]}, "malformed_row"),
        ({"question": "Which?", "expected_answer": "a"}, "underspecified"),
        ({"exp_cal_state": {}}, "accepts_junk"),
    ],
)
def test_a_row_whose_meaning_would_change_is_rejected(keys, reason, tmp_path):
    assert previewed(tmp_path, "Which?", **keys)["reason"] == reason


def test_half_a_surrogate_pair_is_one_rejection(tmp_path):
    row = {"responses_create_params": {"input": "\ud800"}, "expected_answer": "a", "answer_type": "string"}
    (tmp_path / "a.jsonl").write_text(json.dumps(row))
    assert (
        compendium.import_corpus("nemo-gym", tmp_path / "a.jsonl", preview=True)["preview"][0]["reason"]
        == "malformed_row"
    )
