import json

import pytest

import compendium
from compendium.grading.context import Context
from compendium.grading.grader import Grader
from compendium.grading.reply import Reply
from compendium.grading.verifiers.action import Action
from tests.support.examples import import_example
from tests.support.files import table
from tests.support.server import calling, in_turn


def call(name="f", **arguments):
    return {"name": name, "arguments": arguments}


def reward(expected, given, **settings):
    return Action(tuple(expected), **settings).verify(json.dumps(given), Context()).reward


UNIT = {"$one_of": ["cm", "mm"], "$optional": True}


@pytest.mark.parametrize(
    ("given", "right"),
    [
        ([call(size=1, box={"depth": 2})], 1),
        (call(size=1.0, box={"depth": 2, "unit": "mm"}, unit="cm"), 1),
        ([{"name": "f", "arguments": '{"size": 1, "box": {"depth": 2}}'}], 1),
        ([call(size=True, box={"depth": 2})], 0),
        ([call(size="1", box={"depth": 2})], 0),
        ([call(size=1, box={"depth": 2}, unit="km")], 0),
        ([call(size=1, box={"depth": 2}, extra=0)], 0),
        ([call(size={"$one_of": [1]}, box={"depth": 2})], 0),
        ([call(size=1)], 0),
        ([call("g", size=1, box={"depth": 2})], 0),
        ([call(size=1, box={"depth": 2})] * 2, 0),
        ([], 0),
        ("f(size=1)", 0),
    ],
)
def test_one_call(given, right):
    assert reward([call(size=1, unit=UNIT, box={"depth": 2, "unit": UNIT})], given) == right


def test_order_and_matching():
    expected = [call(x={"$one_of": [1, 2]}), call(x=1)]
    assert [reward(expected, [call(x=1), call(x=2)], ordered=ordered) for ordered in (False, True)] == [1, 0]
    assert reward(expected, [call(x=2), call(x=2)]) == 0


@pytest.mark.parametrize(
    ("gold", "given", "right"),
    [
        ("New York, NY", "new york ny", 1),
        ("3*x**2", "3x^2", 1),
        ("-5", "5", 0),
        ("1.5", "15", 0),
        ("*", "/", 0),
        ("x-1", "x1", 0),
        ("x**2", "x*2", 0),
        ("UTC-5", "UTC5", 0),
        ("3x**2 + 2x - 1", "3*x^2+2*x-1", 1),
    ],
)
def test_loose_text_keeps_numbers_apart(gold, given, right):
    assert (reward([call(x=gold)], [call(x=given)], loose_text=True), reward([call(x=gold)], [call(x=given)])) == (
        right,
        0,
    )


def test_native_calls_are_the_answer_and_making_none_still_needs_a_reply(serve, tmp_path):
    import_example("bfcl/BFCL_kitchen.json", tmp_path / "data")
    timers = calling(("timer_set", {"minutes": 12}), ("timer_set", {"minutes": 5}))
    oven = calling(("oven_preheat", {"degrees": 180, "mode": "fan"}))
    model = serve(in_turn(oven, calling(("oven_preheat", "{")), timers, "No.", "I cannot tell.", ""))
    compendium.run(tmp_path / "data", tmp_path / "run", concurrency=1, samples=2, **model.launch)
    reasons = ["correct", "malformed_call", "correct", "wrong_number_of_calls", "correct", "empty_reply"]
    assert [row["reason"] for row in table(tmp_path / "run")] == reasons
    assert model.requests[0]["messages"] == [{"role": "user", "content": "Heat the oven to 180 degrees."}]
    assert model.requests[0]["tools"][0]["function"]["parameters"]["properties"]["degrees"] == {"type": "number"}


def test_a_call_that_nests_too_deeply_is_wrong_in_every_encoding():
    for depth in [99, 100, *range(900, 1010), 1500, 100_000]:
        arguments = '{"a": %s}' % ("[" * depth + "]" * depth)
        answer = f'[{{"name": "f", "arguments": {arguments}}}]'
        replies = {
            "tool_call": Reply(calls=(("f", arguments),)),
            "json": Reply(f'{{"answer": {answer}}}'),
            "xml": Reply(f"<answer>{answer}</answer>"),
        }
        settings = {"calls": [call(a=json.loads("[" * 99 + "]" * 99))]}
        verdicts = {Grader("action", name, "action", 1, settings).grade(reply)[:3] for name, reply in replies.items()}
        assert verdicts == {("graded", 1, "correct") if depth == 99 else ("graded", 0, "malformed_call")}
