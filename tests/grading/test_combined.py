import json
import subprocess
import sys

import pytest

from compendium.grading.grader import Grader
from compendium.grading.reply import Reply
from compendium.spec.private import VerifierSpec
from tests.support.files import table, write_lines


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


PLUGIN = """
from dataclasses import dataclass
from compendium import Context, Status, Verdict

@dataclass(frozen=True)
class Rhymes:
    ending: str
    version = 1

    def verify(self, answer: str, context: Context) -> Verdict:
        return Verdict(Status.GRADED, answer.endswith(self.ending), metrics={"length": len(answer)})
"""


def test_a_user_s_own_verifier_through_an_entry_point(cli, tmp_path):
    (tmp_path / "rhymes.py").write_text(PLUGIN)
    (about := tmp_path / "rhymes-1.dist-info").mkdir()
    (about / "METADATA").write_text("Name: rhymes\nVersion: 1\n")
    (about / "entry_points.txt").write_text("[compendium.verifiers]\nrhymes = rhymes:Rhymes\n")
    recipe = {"columns": {"q": "q"}, "kind": "text", "instructions": "q"}
    (tmp_path / "r.yaml").write_text(
        json.dumps(recipe | {"verifier": {"kind": "rhymes", "settings": {"ending": "'oat'"}}})
    )
    write_lines(tmp_path / "rows.jsonl", [{"q": "Rhyme with boat."}])
    write_lines(
        tmp_path / "replies.jsonl",
        [{"source_row": 0, "encoding": "plain", "response": text} for text in ("coat", "sea")],
    )
    for argv in (["import", "r.yaml", "rows.jsonl", "-o", "data"], ["grade", "data", "replies.jsonl", "-o", "run"]):
        subprocess.run([sys.executable, "-m", "compendium", *argv], cwd=tmp_path, check=True)
    assert [row["reward"] for row in table(tmp_path / "run")] == [1, 0]
    assert "length: mean 3.500 over 2 attempts" in cli("report", tmp_path / "run").out
