import random

import pytest

import compendium
from compendium.publishing.statistics import clustered_interval
from tests.support.files import sums, write_lines
from tests.support.server import Raw, in_turn


def test_figures_worked_by_hand(cli, tmp_path):
    replies = {0: ["100", "100.0", "7", ""], 1: ["7", "7", "101", "8"], 2: ["102", "9", "", ""]}
    lines = [{"source_row": row, "response": text} for row, texts in replies.items() for text in texts]
    compendium.grade(sums(tmp_path), write_lines(tmp_path / "r.jsonl", lines), tmp_path / "run", encoding="plain")
    (run,) = cli("report", tmp_path / "run", "--json").json["runs"]
    assert run["score"] == pytest.approx(4 / 12)
    assert run["pass_at_k"] == pytest.approx({"1": 4 / 12, "2": (5 / 6 + 1 / 2 + 1 / 2) / 3, "4": 1})
    assert run["majority_vote"] == pytest.approx((1 + 0 + 0.5) / 3)
    assert run["statuses"] == {"graded": 9, "extraction_error": 3, "invalid_task": 0, "infra_error": 0}
    assert run["by_encoding"]["plain"]["score"] == run["score"]
    assert "pass@4" in cli("report", tmp_path / "run").out


@pytest.mark.parametrize(("replies", "score"), [(["100", Raw(500)], 1), ([Raw(500)], None)])
def test_faults_are_left_out_of_the_score(replies, score, serve, cli, tmp_path):
    compendium.run(sums(tmp_path), tmp_path / "run", retries=0, concurrency=1, **serve(in_turn(*replies)).launch)
    assert compendium.report(tmp_path / "run")["runs"][0]["score"] == score
    assert cli("report", tmp_path / "run").code == 0


def test_copies_of_one_attempt_do_not_narrow_the_interval():
    once = clustered_interval([1] * 30 + [0] * 70, [1] * 100)
    assert once == pytest.approx((0.219, 0.396), abs=0.002)  # Wilson's interval for 30 of 100.
    assert clustered_interval([8] * 30 + [0] * 70, [8] * 100) == pytest.approx(once)


def test_the_interval_covers_the_true_score_95_times_in_100():
    dice, covered = random.Random(0), 0
    for _ in range(1000):
        chances = [dice.betavariate(0.3, 0.7) for _ in range(50)]
        low, high = clustered_interval([sum(dice.random() < p for _ in range(4)) for p in chances], [4] * 50)
        covered += low <= 0.3 <= high
    assert 930 <= covered <= 970
