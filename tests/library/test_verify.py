import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import compendium as cp
from tests.support.files import grading_cases, table


@pytest.mark.parametrize(
    ("reply", "gold", "options", "reward"),
    [
        (r"so \boxed{\frac{1}{2}}", "0.5", {"kind": "math", "encoding": "boxed"}, 1),
        ("It is half.\nThe answer is 1/2.", r"$\boxed{\frac12}$", {}, 1),
        ("\\boxed{3}\nI first thought of 4", 4, {}, 0),
        ("4", 4, {"encoding": "boxed"}, None),
        ("<think>\\boxed{4}", 4, {}, None),
        ("About 3.15", 3.14, {"kind": "number", "tolerance": 0.02}, 1),
        ("Answer: lima", ["Ciudad de los Reyes", "Lima"], {"kind": "text"}, 1),
        ("(B)", "blue", {"kind": "choice", "choices": ["red", "blue"]}, 1),
        ("B", 4, {"kind": "choice", "choices": [3, 4]}, 1),
    ],
)
def test_one_reply_and_one_gold(reply, gold, options, reward):
    verdict = cp.verify(reply, gold, **options)
    assert (verdict.reward, bool(verdict), float(verdict)) == (reward, reward == 1, reward or 0)


@pytest.mark.parametrize(
    ("gold", "options"),
    [
        ("", {}),
        (None, {}),
        (float("nan"), {}),
        (["1", None], {"kind": "text"}),
        ({"answer": "1"}, {"kind": "text"}),
        (b"1", {}),
        ("many", {"kind": "number"}),
        ("1", {"kind": "code"}),
        ("1", {"encoding": "box"}),
        ("1", {"tol": 1}),
    ],
)
def test_a_mistake_is_an_error_and_no_score(gold, options):
    with pytest.raises(cp.CompendiumError):
        cp.verify("1", gold, **options)


@pytest.mark.parametrize(
    ("gold", "encoding", "rewards"),
    [
        ("Lima", "boxed/plain", [None, 1, 0]),
        ("Lima", "tool_call/plain/boxed", [1, 1, 1]),
        ("a } b", "boxed/plain", [1, 0, 1]),  # No box can hold this gold.
    ],
)
def test_a_list_of_encodings_means_the_same_in_every_command(gold, encoding, rewards, tmp_path):
    replies = [gold, r"\boxed{Lima}", f"\\boxed{{Quito}}\nAnswer: {gold}"]
    data = cp.Dataset.from_tasks([cp.Task(instructions="Name it.", kind="text", answer=gold)])
    cp.grade(data, [replies], tmp_path / "graded", encoding=encoding)
    left = iter(replies)
    cp.run(data, tmp_path / "run", agent=lambda messages: next(left), samples=3, encoding=encoding)
    assert [cp.verify(reply, gold, kind="text", encoding=encoding).reward for reply in replies] == rewards
    assert [[row["reward"] for row in table(tmp_path / name)] for name in ("graded", "run")] == [rewards] * 2


def test_from_any_thread():
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(lambda n: bool(cp.verify(rf"\log_2 {2**n}", "3")), range(1, 5))) == [0, 0, 1, 0]


def test_a_number_loads_no_heavy_library():
    code = "import compendium, sys; compendium.verify('7', 7, kind='number'); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {"pydantic", "pyarrow", "sympy", "aiohttp"}.isdisjoint(loaded)


def test_the_outside_cases():
    wrong = []
    for case in grading_cases("replies"):
        options = {name: case[name] for name in ("kind", "encoding", "question", "choices") if name in case}
        verdict = cp.verify(case["response"], case["answer"], **options)
        if ("correct" if verdict else "no_answer" if verdict.reward is None else "wrong") != case["expect"]:
            wrong.append(case["id"])
    assert wrong == []
