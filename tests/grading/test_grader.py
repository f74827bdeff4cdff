"""The grader's own faults never become scores, and it runs alone inside a task."""

import os
from dataclasses import dataclass

import pytest

import compendium
from compendium.grading.grader import Grader
from compendium.grading.reply import Reply
from compendium.grading.verdict import Status, Verdict
from compendium.grading.verifiers import VERIFIERS
from tests.support.files import sums
from tests.support.harbor import grade_in_task
from tests.support.needs import program


@dataclass(frozen=True)
class Faulty:
    reward: float | None
    version = 1

    def verify(self, answer, *context):
        return Verdict(Status.GRADED, 1 / self.reward)


@pytest.mark.parametrize("reward", [0, 0.5, -1, float("nan")])
def test_a_crash_or_a_reward_out_of_range_is_a_fault(reward, monkeypatch):
    monkeypatch.setitem(VERIFIERS.bundled, "faulty", f"{__name__}:Faulty")
    assert Grader("text", "plain", "faulty", 1, {"reward": 1}).grade(Reply("x")).reward == 1
    assert Grader("text", "plain", "faulty", 1, {"reward": reward}).grade(Reply("x"))[:2] == ("infra_error", None)


@pytest.mark.parametrize(("version", "settings"), [(2, {"expected": "1"}), (1, {"expected": "x"}), (1, {"gold": "1"})])
def test_a_verifier_that_cannot_be_built_is_the_task_s_fault(version, settings):
    assert Grader("number", "plain", "number", version, settings).grade(Reply("1"))[:2] == ("invalid_task", None)


@pytest.fixture
def task(tmp_path):
    compendium.lower(sums(tmp_path, 1), tmp_path / "export", target="harbor")
    return next((tmp_path / "export" / "tasks").iterdir())


@pytest.mark.parametrize(
    ("text", "status", "reward"),
    [("\ufeff100\r\n", "graded", "1.0\n"), ("7", "graded", "0.0\n"), (None, "extraction_error", "0.0\n")],
)
def test_in_a_task_on_python_3_10(task, tmp_path, text, status, reward):
    verdict, written = grade_in_task(task, text, tmp_path, program("python3.10"))
    assert (verdict["status"], written) == (status, reward)


@pytest.mark.parametrize("plant", [os.mkfifo, os.mkdir, lambda path: path.symlink_to(path.with_name("gold"))])
def test_an_answer_that_is_not_a_plain_file_is_no_answer(task, tmp_path, plant):
    (tmp_path / "gold").write_text("100")
    plant(tmp_path / "answer.txt")
    assert grade_in_task(task, None, tmp_path)[0]["status"] == "extraction_error"


def test_a_damaged_task_leaves_no_reward_even_a_planted_one(task, tmp_path):
    (tmp_path / "logs").mkdir()
    (tmp_path / "logs" / "reward.txt").write_text("1")
    (task / "tests" / "grader.json").write_text("{")
    verdict, reward = grade_in_task(task, "100", tmp_path)
    assert (verdict["status"], reward) == ("infra_error", None)


@pytest.mark.parametrize(
    ("encoding", "text", "metrics"),
    [
        ("json", "So \\boxed{4}.", {"right_in_other_encoding": 1}),
        ("boxed", "It is 4.", {"right_in_other_encoding": 1}),
        ("file", "<answer>4</answer>", {"right_in_other_encoding": 1}),
        ("xml", "It is 5.", {"right_in_other_encoding": 0}),
        ("json", '{"why": "a\nb", "answer": 4}', {"malformed_envelope": 1}),
        ("json", '{"answer": 4}', {}),
    ],
)
def test_metrics_tell_format_from_knowledge(encoding, text, metrics):
    assert Grader("number", encoding, "number", 1, {"expected": "4"}).grade(Reply(text)).metrics == metrics


@pytest.mark.parametrize("kind", ["number", "math"])
def test_the_question_is_not_its_own_answer(kind):
    question = "A farm has 16 hens and sells none.\nHow many of the 16 are left?"
    grader = Grader(kind, "file", kind, 1, {"expected": "16"}, question=question)
    answers = [question, question.partition("\n")[2], f"{question}\n\nWrite a number.", f"{question} 16", "16"]
    assert [grader.grade(Reply(files={"answer.txt": text})).reward for text in answers] == [0, 0, 0, 1, 1]


@pytest.mark.parametrize(
    ("question", "gold", "answer", "reward"),
    [
        ("Complete the year: the war ended in 19", "1945", "Complete the year: the war ended in 1945", 1),
        ("Work out the value of 7 - 12", "-5", "Work out the value of 7 - 12 - 5", 0),
        ("Ann has 12 hens. How many has she?", "12", "Ann has 12 hens.  How many has she?", 0),
    ],
)
def test_an_echo_ends_where_the_question_does(question, gold, answer, reward):
    assert (
        Grader("number", "plain", "number", 1, {"expected": gold}, question=question).grade(Reply(answer)).reward
        == reward
    )
