import pytest

from compendium.grading.grader import Grader
from compendium.grading.reply import Reply
from compendium.spec.private import VerifierSpec


def keyword(word, **part):
    settings = {"constraints": [{"id": "keywords:word_once", "keyword": word}]}
    return {"name": word, "kind": "constraints", "settings": settings, **part}


def grade(text, *parts):
    return Grader("prose", "plain", "combined", 1, VerifierSpec.of("combined", parts=parts).settings).grade(Reply(text))


def test_gates_weights_and_metrics():
    parts = keyword("sea", weight=3), keyword("sky"), keyword("sun", weight=0), keyword("boat", gate=True)
    assert [grade(text, *parts).reward for text in ("boat sea sky", "boat sea", "boat sun", "sea sky")] == [
        1,
        0.75,
        0,
        0,
    ]
    assert (
        grade("boat sun", *parts).metrics.items() >= {"boat": 1, "sea": 0, "sun": 1, "sun.constraints_kept": 1}.items()
    )


def test_a_part_that_cannot_be_graded_leaves_no_score_unless_a_gate_failed_first():
    parts = {"name": "style", "kind": "rubric", "settings": {"criteria": ["It is kind."]}}, keyword("boat", gate=True)
    assert [grade(text, *parts)[:3] for text in ("boat", "sea")] == [
        ("infra_error", None, "no_judge"),
        ("graded", 0, "gate_failed"),
    ]


@pytest.mark.parametrize(
    ("parts", "problem"),
    [
        ([keyword("a"), keyword("a")], "name of its own"),
        ([keyword("a", weight=0)], "no part has a weight"),
        ([keyword("a", wieght=2)], "wieght"),
        ([{"name": "a", "kind": "text", "settings": {"expected": 1}}], "valid string"),
    ],
)
def test_parts_are_checked_strictly(parts, problem):
    with pytest.raises(ValueError, match=problem):
        VerifierSpec.of("combined", parts=parts)
