import pytest

import compendium
from compendium.grading.encodings.boxed import last_box
from compendium.grading.reply import Reply
from tests.support.agreement import disagreements
from tests.support.near_misses import near_misses
from tests.support.needs import shared, shared_lines


def imported(path, folder):
    assert compendium.import_corpus("math", shared(f"corpora/{path}"), folder / "data")["rejections"] == 0
    return folder / "data"


def test_math_500(tmp_path):
    dataset, rows = imported("math500/test.jsonl", tmp_path), shared_lines("corpora/math500/test.jsonl")
    result = compendium.run(dataset, tmp_path / "run", agent="oracle", encoding="all")
    assert (result["attempts"], result["score"]) == (334 * 5, 1)
    for spec in compendium.read_specs(dataset):
        solution, gold = rows[spec.source.row]["answer"].rpartition("The answer is:")[0], spec.private.checks[0].oracle
        assert spec.grader("boxed").grade(Reply(solution)).reward == 1, (gold, last_box(solution))
        misses = {miss: spec.grader("plain").grade(Reply(miss)).reward for miss in near_misses(gold)}
        assert set(misses.values()) == {0}, (gold, misses)


@pytest.mark.parametrize(
    ("corpus", "encoding", "labels", "rows"),
    [
        ("math-l5", "json", 1200, [36, 80, 113, 180, 223, 225, 243, 252, 262, 277, 279, 294]),
        ("math-boxed", "plain", 327, []),
    ],
)
def test_agreement(corpus, encoding, labels, rows, tmp_path):
    count, differing = disagreements(imported(f"{corpus}/rows.jsonl", tmp_path), corpus, encoding, tmp_path)
    assert (count, [row for row, _, _ in differing]) == (labels, rows)
