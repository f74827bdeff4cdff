"""The tool loop, its limits, steps and simulated users."""

import json
import shutil
import threading

import pytest

import compendium
from tests.support.examples import import_example
from tests.support.files import table
from tests.support.server import Raw, calling, completion, in_turn
from tests.support.tasks import moves, one_row, outcome, results_in, tasks

WRITE = calling(("write_file", {"path": "done", "content": "yes"}))
READ = calling(("read_file", {"path": "long"}))
FILES = {
    "instructions": "Write yes to done.",
    "capabilities": ["filesystem"],
    "files": {"long": "x" * 500},
    "verifier": {"kind": "files", "settings": {"expected": {"done": "yes"}}},
}
TOO_LONG = '{"error": {"message": "This model\'s maximum context length is 8 tokens."}}'


@pytest.fixture
def attempt(serve, tmp_path):
    def run(script, draft=FILES, **launch):
        run.model = serve(script)
        return one_row(tasks(tmp_path, draft), tmp_path / "run", **run.model.launch, **launch)

    return run


def test_parallel_calls_are_answered_in_order_and_bad_ones_with_an_error(attempt):
    calls = [
        ("bash", {}),
        ("write_file", '{"path": '),
        ("write_file", "[]"),
        ("write_file", {"path": "../x", "content": ""}),
    ]
    row = attempt(moves(calling(*calls, ("write_file", {"path": "done", "content": "yes"}), ("list_files", ""))))
    assert [text.startswith("Error") for text in results_in(row)] == [True] * 4 + [False] * 2
    assert (row["reward"], results_in(row)[-1], json.loads(row["metrics"])) == (1, "done\nlong", {"tool_errors": 4})
    _, said, *results = attempt.model.requests[1]["messages"]
    assert [result["tool_call_id"] for result in results] == [call["id"] for call in said["tool_calls"]]
    assert said["tool_calls"][1]["function"]["arguments"] == "{}" and "is_error" not in results[0]


@pytest.mark.parametrize(
    ("limit", "value", "turns"), [("max_turns", 3, 3), ("max_attempt_tokens", 20, 2), ("max_tool_output", 900, 3)]
)
def test_an_agent_that_reaches_a_limit_is_graded_on_what_it_left(limit, value, turns, attempt):
    assert outcome(attempt(in_turn(WRITE, READ), **{limit: value})) == ("graded", 1, limit)
    assert len(attempt.model.requests) == turns


def test_the_time_limit_cuts_a_slow_reply(attempt):
    over = threading.Event()
    row = attempt(lambda request: WRITE if len(request["messages"]) == 1 else str(over.wait(30)), max_seconds=2)
    over.set()
    assert outcome(row) == ("graded", 1, "max_seconds")


def test_an_outage_does_not_use_up_the_agent_s_time(attempt):
    row = attempt(in_turn(Raw(503, headers={"Retry-After": "3"}), WRITE, "Done."), max_seconds=2)
    assert (*outcome(row), row["retries"]) == ("graded", 1, "stop", 1)


@pytest.mark.parametrize(
    ("replies", "ending"),
    [
        ([WRITE, Raw(400, TOO_LONG)], ("graded", 1, "context_length", "correct")),
        ([WRITE, Raw(500, TOO_LONG)], ("graded", 1, "context_length", "correct")),
        ([Raw(500, TOO_LONG)], ("infra_error", None, "error", "prompt_too_long")),
        ([WRITE, Raw(400, "unknown field")], ("infra_error", None, "error", "endpoint_failed")),
        ([WRITE, Raw(503, "restarting (max_model_len=8)"), "Done."], ("graded", 1, "stop", "correct")),
        ([WRITE, completion("I was say", "length")], ("graded", 1, "length", "correct")),
    ],
)
def test_what_the_endpoint_refuses_is_not_sent_again(replies, ending, attempt):
    row = attempt(in_turn(*replies))
    assert (*outcome(row), row["reason"], len(attempt.model.requests)) == (*ending, len(replies))


def steps(success, **second):
    asked = [{"instructions": f"Say {n}.", "kind": "number", "answer": n} for n in (1, 2, 3)]
    return {"success": success, "steps": [asked[0], asked[1] | second, asked[2]]}


@pytest.mark.parametrize(
    ("success", "replies", "turns", "verdict"),
    [
        ("mean", "193", 9, ("graded", 2 / 3)),
        ("final", "993", 9, ("graded", 1)),
        ("all", "193", 9, ("graded", 0)),
        ("all", "123", 9, ("graded", 1)),
        ("mean", ["1", "", "3"], 9, ("graded", 2 / 3)),
        ("mean", ["", "", ""], 9, ("extraction_error", None)),
        ("mean", "123", 1, ("graded", 1 / 3)),
        ("final", "123", 2, ("graded", 0)),
        ("all", "123", 2, ("graded", 0)),
        ("mean", ["1", Raw(500)], 9, ("infra_error", None)),
    ],
)
def test_how_steps_combine_and_one_that_never_ran_fails(success, replies, turns, verdict, attempt, tmp_path):
    assert outcome(attempt(in_turn(*replies), steps(success), max_turns=turns, retries=0))[:2] == verdict
    assert compendium.grade(tmp_path / "tasks", tmp_path / "run", tmp_path / "again")["changes"]["changed"] == 0
    assert outcome(one_row(tmp_path / "tasks", tmp_path / "replayed", transcripts=tmp_path / "run"))[:2] == verdict


def test_a_step_keeps_the_conversation_unless_it_is_fresh(attempt):
    row = attempt(in_turn(*"123"), steps("mean", fresh=True))
    assert [len(request["messages"]) for request in attempt.model.requests] == [1, 1, 3]
    assert len(json.loads(row["messages"])) == 6


def test_a_step_s_files_come_with_it_and_an_answer_file_does_not_outlast_its_step(attempt):
    listing, answer = calling(("list_files", {})), calling(("write_file", {"path": "answer.txt", "content": "2"}))
    draft = steps("mean", files={"late": ""})
    row = attempt(in_turn(listing, answer, "", listing, ""), draft, encoding="file")
    assert (results_in(row)[0::2], row["reward"]) == (["There are no files.", "late"], 0)


@pytest.mark.parametrize(
    ("replies", "heard", "ending"),
    [
        (
            ["How many does each eat?", "How many people?", "14"],
            ["Each of them eats two.", "Seven people are coming.", "Thank you."],
            1,
        ),
        (["10"], ["Thank you."], 0),
    ],
)
def test_a_scripted_user_reacts_and_ends_the_episode(replies, heard, ending, serve, tmp_path):
    import_example("task/user.yaml", tmp_path / "data")
    row = one_row(tmp_path / "data", tmp_path / "run", **serve(in_turn(*replies)).launch)
    assert [message["content"] for message in json.loads(row["messages"])[2::2]] == heard
    assert outcome(row) == ("graded", ending, "user_ended")
    again = one_row(tmp_path / "data", tmp_path / "again", transcripts=tmp_path / "run")
    assert (outcome(again), again["messages"]) == (outcome(row), row["messages"])


def test_a_model_plays_the_user_from_a_brief_that_the_agent_never_sees(serve, tmp_path):
    import_example("task/user.yaml", tmp_path / "data")
    model, user = (
        serve(in_turn("<think>Hm.</think>For whom?", "14")),
        serve(in_turn("A few of us.", "Good. ###STOP###")),
    )
    launch = {**model.launch, "user_model": "user", "user_base_url": user.url, "retries": 0}
    assert outcome(one_row(tmp_path / "data", tmp_path / "run", **launch)) == ("graded", 1, "user_ended")
    brief, *_, heard = user.requests[0]["messages"]
    assert "Seven people" in brief["content"] and heard == {"role": "user", "content": "For whom?"}
    assert "Seven" not in json.dumps(model.requests) and model.requests[1]["messages"][-1]["content"] == "A few of us."
    user.script = lambda request: Raw(500)
    assert one_row(tmp_path / "data", tmp_path / "down", **launch)["reason"] == "user_failed"


def test_replay_makes_the_calls_again(attempt, tmp_path):
    assert attempt(moves(READ, WRITE))["reward"] == 1
    row = one_row(tasks(tmp_path, FILES | {"files": {"long": "new"}}), tmp_path / "again", transcripts=tmp_path / "run")
    assert (row["reward"], results_in(row)[0]) == (1, "new")


@pytest.mark.parametrize(
    ("rule", "rewards"),
    [
        ("advantage", [-0.5, None, 0.5, 0.5, -0.5]),
        ("normalized", [-1, None, 1, 1, -1]),
        ("majority", [0, None, 1, 1, 0]),
        ("brevity", [0, None, 1, 0.5, 0]),
    ],
)
def test_group_rewards_leave_out_a_fault_and_wait_for_no_one(rule, rewards, serve, tmp_path):
    long = Raw(200, completion("2").body.replace('"completion_tokens": 5', '"completion_tokens": 50'))
    dataset, model = (
        tasks(tmp_path, {"instructions": "1 + 1?", "kind": "number", "answer": 2}),
        serve(in_turn("3", Raw(500), "2", long, "", "2")),
    )
    launch = {"samples": 5, "concurrency": 1, "retries": 0, "group_reward": rule, **model.launch}
    compendium.run(dataset, tmp_path / "run", **launch)
    assert [row["group_reward"] for row in table(tmp_path / "run")] == rewards
    compendium.run(dataset, tmp_path / "run", **launch | {"group_reward": "advantage"})
    assert [row["group_reward"] for row in table(tmp_path / "run")] == pytest.approx([-0.6, 0.4, 0.4, 0.4, -0.6])


def test_replay_leaves_out_a_call_that_was_not_made_and_ends_a_step_that_was_cut(attempt, tmp_path):
    both = calling(("read_file", {"path": "long"}), ("write_file", {"path": "done", "content": "yes"}))
    assert attempt(moves(both), max_tool_output=10)["reward"] == 0
    assert one_row(tmp_path / "tasks", tmp_path / "again", transcripts=tmp_path / "run")["reward"] == 0
    shutil.rmtree(tmp_path / "run")
    cut, step = Raw(200, READ.body.replace('"finish_reason": "tool_calls"', '"finish_reason": "length"')), FILES.copy()
    row = attempt(in_turn(cut, WRITE, "Done."), {"capabilities": step.pop("capabilities"), "steps": [step, step]})
    replayed = one_row(tmp_path / "tasks", tmp_path / "third", transcripts=tmp_path / "run")
    assert json.loads(row["metrics"]) == json.loads(replayed["metrics"]) == {"step_1": 0, "step_2": 1}
