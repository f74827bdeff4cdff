"""What `text` and `choice` call right, wrong and beyond the rules. The expected outcomes are model-labelled."""

import pytest

from compendium.grading.verifiers.choice import Choice
from tests.support.outcomes import outcome, verdict_of

TREES = ["oak", "elm", "ash", "fir", "yew"]


@pytest.mark.parametrize(
    ("gold", "right", "wrong", "unknown"),
    [
        ("São Paulo", "Sao Paulo|são-paulo|It is Sao Paulo, because it is the largest.", "not Sao Paulo", "Rio|Paulo"),
        ("The Hague", "Hague|the hague.", "The Hague or Delft|maybe The Hague|I don't know", "Den Haag"),
        ("J. K. Rowling", "JK Rowling|J.K. Rowling", "It isn't J. K. Rowling", "Joanne Rowling"),
        ("Simon & Garfunkel", "Simon and Garfunkel", "Unknown", "Simon"),
        (
            "4 July 1776",
            "July 4, 1776|the fourth of July, 1776|1776-07-04|On Jul. 4th, 1776",
            "not July 4, 1776",
            "July 5, 1776|1776|04/07/1776",
        ),
        ("1984", "nineteen eighty-four|in 1984", "not 1984", "1985|the eighties"),
        ("twenty-one", "21|Twenty one", "22|-21", "21st"),
        ("3rd Avenue", "Third Avenue", "not Third Avenue", "3 Avenue"),
        ("C++", "c++", "C|C#", "Java"),
        ("A minor", "a minor", "A minor or C major", "minor"),
        ("its", "Its.", "not its", "it's"),
        ("かき", "かき。", "かきではない", "かぎ"),
        ("3.14", "3.14", "314|3.15", "pi"),
        ("yes", "Yes.", "No", "sometimes"),
        (
            "Lima",
            "Answer: Lima. It lies on the coast.|Lima (the capital since 1535)|Lima, which lies on the coast",
            "Lima (or Cusco)|Lima. Actually, Cusco.",
            "Lima. It is Cusco.|Lima. Cusco.|Lima, Ohio|Lima. The answer is Cusco, I think",
        ),
    ],
)
def test_texts(gold: str, right: str, wrong: str, unknown: str) -> None:
    expected = {"right": right, "wrong": wrong, "cannot tell": unknown}
    wanted = {reply: name for name, replies in expected.items() for reply in replies.split("|")}
    assert {reply: outcome("text", gold, reply) for reply in wanted} == wanted


def test_token_f1_is_a_metric_and_on_request_the_reward() -> None:
    measured = verdict_of("text", "the Battle of Hastings", "Answer: Hastings")
    assert (measured.reward, measured.metrics) == (0, {"token_f1": 0.5})
    rewards = {"Hastings": 0.5, "battle of hastings": 1, "Agincourt": 0, "not Hastings": 0, "Hastings or Bosworth": 0}
    assert {
        reply: verdict_of("text", "the Battle of Hastings", reply, score="f1").reward for reply in rewards
    } == rewards
    assert verdict_of("text", "北京大学", "北京", score="f1").reward == pytest.approx(2 / 3)


@pytest.mark.parametrize(
    ("gold", "right", "wrong", "unknown"),
    [
        (
            "C",
            "C. Note that B is a shrub.|Answer: C (the rest, like D, keep their leaves)|This matches option C."
            "|Oak or elm? Neither. The answer is C.",
            "Answer: C. A is also correct.|C. Actually, A|Anything but C|I reject option C|F|C, D|Answer: C. It is A.",
            "The set C has three members|a tree with winged seeds",
        ),
        (
            "A, C",
            "A, C|CA|c, a|The answers are (A) and (C)."
            "|oak and ash|A. oak, C. ash|答案是A和C|故选AC|A and C are correct",
            "A|A, B, C|A or C|ABCDE|not A and C|A, D",
            "A. ash|A is tall while C is short",
        ),
    ],
)
def test_choices(gold: str, right: str, wrong: str, unknown: str) -> None:
    expected = {"right": right, "wrong": wrong, "cannot tell": unknown}
    wanted = {reply: name for name, replies in expected.items() for reply in replies.split("|")}
    assert {reply: outcome("choice", gold, reply, options=TREES) for reply in wanted} == wanted


def test_options_after_z_have_two_letters() -> None:
    options = [f"intent {number}" for number in range(77)]
    for reply in ("AB", "(ab)", "The answer is AB.", "AB. intent 27", "intent 27"):
        assert verdict_of("choice", "AB", reply, options=options)[1:4] == (1, "correct", "AB")
    for reply in ("A", "BA", "A, B", "AB or AC", "intent 2"):
        assert outcome("choice", "AB", reply, options=options) == "wrong"
    assert outcome("choice", "A, B", "AB", options=options) == "wrong"


@pytest.mark.parametrize("gold", ["A, A", "A, F", "A,", "AC"])
def test_a_gold_names_each_option_once(gold: str) -> None:
    with pytest.raises(ValueError, match="not one of the letters"):
        Choice(gold, tuple(TREES))


@pytest.mark.parametrize("article", ["The", "It is the", "Red"])
def test_an_option_that_begins_as_a_remark_does_hides_no_other(article: str) -> None:
    a, b, c = options = tuple(f"{article} {tree}" for tree in ("oak", "elm", "ash"))
    right = [f"A. {a}", f"A. {a}, which is tall", "A. The others are shrubs."]
    hedges = [
        f"A. {a}, B. {b}, C. {c}",
        f"A. {a}\nB. {b}\nC. {c}\n\nWrite the letter of the correct option.",
        f"A. {a}\nB. {b}",
        f"A. {a}, B, C",
        f"A. {a} and {b}",
        f"A. {b}",
    ]
    assert [reply for reply in right + hedges if outcome("choice", "A", reply, options=options) == "right"] == right
