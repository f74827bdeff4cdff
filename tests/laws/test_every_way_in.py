"""One submission gets one verdict from every command and hook, also where the task or the judge is at fault."""

import asyncio
import json
import os
import subprocess
import sys

import pytest

import compendium
from compendium import CompendiumError, Launch, Rewards, TrajectoryRunner
from compendium.grading.oracles import lifetime_of_control
from tests.serving.test_service import service
from tests.support.examples import import_example
from tests.support.files import store, table, write_lines
from tests.support.harbor import ending, grade_anywhere, job, variant
from tests.support.needs import docker_image, program
from tests.support.server import Raw, completion
from tests.support.tasks import TOUCH, tasks
from tests.support.training import export
from tests.training.test_rewards import JUDGED
from tests.workers.test_cluster import ended, on_ray

RIGHT, WRONG, NO_ANSWER = "```python\nprint(7)\n```", "```python\nprint(8)\n```", "I cannot."
PASSED, FAILED = ("graded", 1), ("graded", 0)
MISSING, BROKEN = ("extraction_error", None), ("invalid_task", None)


def printing(name, solution):
    verifier = {"kind": "stdio", "settings": {"inputs": [""], "outputs": ["7"]}}
    return {"name": name, "instructions": f"Print 7, {name}.", "kind": "code", "answer": solution, "verifier": verifier}


CASES = {
    "sound-right": (printing("sound-right", "print(3 + 4)"), RIGHT, PASSED),
    "sound-wrong": (printing("sound-wrong", "print(3 + 4)"), WRONG, FAILED),
    "sound-silent": (printing("sound-silent", "print(3 + 4)"), NO_ANSWER, MISSING),
    "broken-right": (printing("broken-right", "print 7"), RIGHT, BROKEN),
    "broken-wrong": (printing("broken-wrong", "print 7"), WRONG, BROKEN),
    "broken-silent": (printing("broken-silent", "print 7"), NO_ANSWER, BROKEN),
    "number": ({"name": "number", "instructions": "Add 3 and 4.", "kind": "number", "answer": "7"}, "7", PASSED),
    "workspace": (TOUCH | {"name": "workspace", "answer": "true"}, "Done.", BROKEN),
}
EXPECTED = {f"tasks-{name}": verdict for name, (_, _, verdict) in CASES.items()} | {"tools": BROKEN}


def with_settings(spec, **settings):
    check = spec.private.checks[0]
    verifier = check.verifier.model_copy(update={"settings": check.verifier.settings | settings})
    private = spec.private.model_copy(update={"checks": (check.model_copy(update={"verifier": verifier}),)})
    return spec.model_copy(update={"private": private})


class Suite:
    """The tasks, one reply to each, and a model that gives it."""

    def __init__(self, folder, serve):
        program("bwrap")
        specs = list(compendium.read_specs(tasks(folder, *(draft for draft, _, _ in CASES.values()))))
        import_example("workplace/rows.jsonl", folder / "office")
        tools = next(compendium.read_specs(folder / "office")).model_copy(update={"id": "tools"})
        unreachable = with_settings(tools, expected={tools.requirements.tools[0].name: {"no": "such state"}})
        self.folder, self.specs = folder, [*specs, unreachable]
        self.dataset, self.mended = store(folder / "all", self.specs), store(folder / "mended", [*specs, tools])
        self.replies = [reply for _, reply, _ in CASES.values()] + ["Done."]
        self.encodings = ["state" if spec.steps[0].answer_kind == "state" else "plain" for spec in self.specs]
        self.keys = [f"{spec.id}.{encoding}" for spec, encoding in zip(self.specs, self.encodings, strict=True)]
        lines = zip(self.specs, self.encodings, self.replies, strict=True)
        lines = [{"task_id": spec.id, "encoding": encoding, "response": reply} for spec, encoding, reply in lines]
        self.lines, self.model, self.output = (
            write_lines(folder / "lines.jsonl", lines),
            serve(self.say),
            folder / "run",
        )

    def say(self, request):
        asked = request["messages"][-1]["content"]
        pairs = zip(self.specs, self.replies, strict=True)
        body = json.loads(completion(next(reply for spec, reply in pairs if spec.steps[0].instructions in asked)).body)
        body["choices"][0] |= {"prompt_token_ids": [1], "token_ids": [2]}
        return Raw(200, json.dumps(body))

    def stored(self):
        return {row["task_id"]: (row["status"], row["reward"]) for row in table(self.output)}

    def by_task(self, verdicts):
        return {spec.id: tuple(verdict[:2]) for spec, verdict in zip(self.specs, verdicts, strict=True)}


@pytest.fixture
def suite(tmp_path, serve):
    return Suite(tmp_path, serve)


def test_run_and_then_regrade(suite):
    """The run is of a dataset whose tool task is sound, so that regrading has to find the fault itself."""
    compendium.run(suite.mended, suite.folder / "first", **suite.model.launch)
    compendium.grade(suite.dataset, suite.folder / "first", suite.output)
    assert suite.stored() == EXPECTED
    compendium.run(suite.dataset, suite.folder / "second", **suite.model.launch)
    assert {row["task_id"]: (row["status"], row["reward"]) for row in table(suite.folder / "second")} == EXPECTED


def test_grade(suite):
    compendium.grade(suite.dataset, suite.lines, suite.output)
    assert suite.stored() == EXPECTED


def test_replay(suite):
    compendium.run(suite.dataset, suite.output, transcripts=suite.lines)
    assert suite.stored() == EXPECTED


def test_audit(suite):
    compendium.audit(suite.dataset, suite.output)
    failing = {row["task_id"] for row in table(suite.output, "findings") if row["kind"] == "oracle_fails"}
    assert failing == {id for id, verdict in EXPECTED.items() if verdict == BROKEN}


def test_rewards(suite):
    with Rewards(suite.dataset) as rewards:
        assert suite.by_task(rewards.verdicts(suite.keys, suite.replies)) == EXPECTED


def test_serve(suite):
    items = [{"lowering_id": key, "response": reply} for key, reply in zip(suite.keys, suite.replies, strict=True)]
    with service(suite.dataset) as post:
        _, said = post({"items": items})
    assert suite.by_task((one["status"], one["reward"]) for one in said["verdicts"]) == EXPECTED
    assert said["admitted"]


def test_the_trajectory_runner(suite):
    with Rewards(suite.dataset) as rewards, pytest.warns(RuntimeWarning, match="broken"):
        made = asyncio.run(TrajectoryRunner(rewards).run(suite.keys, Launch(api="chat", **suite.model.launch)))
    assert suite.by_task(one.verdict for one in made) == EXPECTED
    learnt_from = {one.key for one in made if any(any(sequence.loss_mask) for sequence in one.sequences)}
    assert learnt_from == {key for key in suite.keys if EXPECTED[key.rpartition(".")[0]] != BROKEN}


def test_ray(suite, cluster):
    ended(on_ray("run", suite.dataset, "-o", suite.output, *suite.model.flags))
    assert suite.stored() == EXPECTED


@pytest.mark.harbor_conformance
def test_the_plug_ins(suite, plugins):
    compendium.run(suite.dataset, suite.output, **suite.model.launch, **plugins)
    assert suite.stored() == EXPECTED


def test_the_exported_verifier(suite):
    compendium.lower(suite.dataset, suite.output, target="harbor", base_image=docker_image())
    for key, reply in zip(suite.keys[:-2], suite.replies, strict=False):
        verdict = grade_anywhere(suite.output / "tasks" / key, reply, suite.folder, suite.model)
        assert (verdict["status"], verdict["reward"]) == EXPECTED[key.rpartition(".")[0]]


@pytest.mark.harbor_conformance
def test_episodes_on_stock_harbor(suite):
    compendium.lower(suite.dataset, suite.output, target="harbor", base_image=docker_image())
    variant(suite.output / "tasks" / suite.keys[-2], suite.folder / "variants", "workspace", "touch done")
    variant(suite.output / "tasks" / suite.keys[-1], suite.folder / "variants", "tools", "true")
    trials = job(suite.folder / "jobs", "-p", suite.folder / "variants", "-a", "oracle")
    assert [ending(trial) for trial in trials.values()] == [BROKEN, BROKEN]


def test_a_prompt_with_the_options_in_another_order_is_refused_everywhere(tmp_path):
    dataset = tasks(
        tmp_path, {"instructions": "Pick red.", "kind": "choice", "choices": ["red", "blue"], "answer": "A"}
    )
    said = [{"role": "user", "content": "Pick red.\n\nA. blue\nB. red\n"}, {"role": "assistant", "content": "A"}]
    lines = write_lines(tmp_path / "lines.jsonl", [{"source_row": 0, "encoding": "plain", "response": said}])
    with Rewards(dataset) as rewards:
        for way in (
            lambda: compendium.grade(dataset, lines, tmp_path / "graded"),
            lambda: compendium.run(dataset, tmp_path / "replayed", transcripts=lines),
            lambda: rewards.score(["tasks-000000.plain"], [said]),
        ):
            with pytest.raises(CompendiumError, match="another order"):
                way()


@pytest.mark.parametrize("is_over", [True, pytest.param(False, id="two seconds")])
def test_a_known_solution_has_one_time_limit(is_over, tmp_path, monkeypatch):
    """It stands for many commands of an agent's, so the limit of one command is not its limit."""
    program("bwrap")
    dataset = tasks(tmp_path, TOUCH | {"answer": "sleep 2; touch done"})
    if is_over:
        monkeypatch.setattr("compendium.grading.oracles.SOLUTION_SECONDS", 0.3)
    first = compendium.run(dataset, tmp_path / "run", agent="oracle", max_command_seconds=0.3)
    assert first["statuses"]["invalid_task" if is_over else "graded"] == 1
    again = compendium.run(dataset, tmp_path / "again", transcripts=tmp_path / "run", max_command_seconds=0.3)
    assert again["score"] == (None if is_over else 1)
    assert compendium.audit(dataset, repeats=1, skip="probes")["errors"] == is_over


def test_an_audit_waits_for_a_solution_of_over_two_minutes(tmp_path):
    program("bwrap")
    dataset = tasks(tmp_path, TOUCH | {"answer": "sleep 125; touch done"})
    assert compendium.audit(dataset, repeats=1, skip="probes")["errors"] == 0


@pytest.mark.parametrize("retries", [0, 1])
def test_a_judge_that_fails_is_asked_as_often_everywhere(retries, serve, tmp_path):
    dataset, judges = tasks(tmp_path, JUDGED), [serve(lambda request: Raw(200, "{}")) for _ in range(2)]
    lines = write_lines(tmp_path / "lines.jsonl", [{"source_row": 0, "encoding": "plain", "response": "Bergen"}])
    compendium.grade(dataset, lines, tmp_path / "run", retries=retries, **judges[0].judging)
    with Rewards(dataset, retries=retries, **judges[1].judging) as rewards:
        assert rewards.verdicts(["tasks-000000.plain"], ["Bergen"])[0].status == "infra_error"
    assert [len(judge.requests) for judge in judges] == [1 + retries] * 2


def test_a_wrong_key_of_the_judge_stops_training_also_where_faults_are_masked(serve, tmp_path):
    judge = serve(lambda request: Raw(401, '{"error": {"message": "Bad key"}}'))
    rewards = Rewards(tasks(tmp_path, JUDGED), on_fault="mask", **judge.judging)
    with rewards, pytest.raises(CompendiumError, match="refused the key"):
        rewards.score(["tasks-000000.plain"], ["Bergen"])


def test_a_broken_task_biases_no_score_and_ends_no_training(tmp_path, monkeypatch):
    counter, link = tmp_path / "starts", tmp_path / "bin" / "bwrap"
    link.parent.mkdir()
    link.write_text(f'#!/bin/sh\necho >> {counter}\nexec {program("bwrap")} "$@"\n')
    link.chmod(0o755)
    solutions = {"a": "print(3 + 4)", "b": "print(2 + 5)", "c": "print 7", "d": "print 3 + 4"}
    dataset, said = tasks(tmp_path, *(printing(*one) for one in solutions.items())), [RIGHT, WRONG, WRONG, WRONG]
    lines = [{"source_row": row, "encoding": "plain", "response": reply} for row in range(4) for reply in said]
    assert compendium.grade(dataset, write_lines(tmp_path / "lines.jsonl", lines), tmp_path / "run")["score"] == 0.25

    monkeypatch.setenv("PATH", f"{link.parent}:{os.environ['PATH']}")
    with Rewards(dataset) as rewards:
        with pytest.warns(RuntimeWarning, match="tasks-c"):
            assert rewards.score(["tasks-c.plain"] * 4, said) == [0, 0, 0, 0]
        starts = counter.stat().st_size
        assert rewards.score(["tasks-c.plain"] * 4, said) == [0, 0, 0, 0]
        assert (counter.stat().st_size, list(rewards.broken_tasks)) == (starts, ["tasks-c"])
    rows, hook = export(dataset, "verl")
    scores = [hook.compute_score("", reply, rows[-1]["reward_model"]["ground_truth"]) for reply in (RIGHT, WRONG)]
    assert scores == [{"score": 0, "acc": 0, "no_answer": 0, "invalid_task": 1}] * 2


def in_a_new_process(code, folder):
    return subprocess.check_output([sys.executable, "-c", f"import compendium, os\n{code}"], cwd=folder, text=True)


def test_right_replies_pass_on_one_core_of_a_large_machine(tmp_path):
    program("bwrap")
    draft = printing("busy", None)
    draft["verifier"]["settings"]["seconds"] = 1
    busy = "```python\nimport time\nwhile time.process_time() < 0.35: pass\nprint(7)\n```"
    write_lines(tmp_path / "lines.jsonl", [{"source_row": 0, "encoding": "plain", "response": busy}] * 32)
    tasks(tmp_path, draft)
    code = """os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
os.cpu_count = lambda: 128
print(compendium.grade("tasks", "lines.jsonl", "run")["score"])"""
    assert in_a_new_process(code, tmp_path) == "1.0\n"


def test_the_memory_of_rewards_levels_off(tmp_path):
    tasks(tmp_path, *({"instructions": f"{n} " * 400_000, "kind": "text", "answer": "7"} for n in range(9)))
    code = """import tracemalloc
from compendium.training import tasks
tasks.HELD_BYTES = 3 << 20
rewards = compendium.Rewards("tasks")
tracemalloc.start()
for n in range(9):
    rewards.verdicts([f"tasks-{n:06}.xml"], ["Nothing."])
    print(tracemalloc.get_traced_memory()[0])"""
    held = list(map(int, in_a_new_process(code, tmp_path).split()))
    assert held[-1] - held[3] < 800_000


def fenced(*codes):
    return [f"```python\n{code}\n```" for code in codes]


@pytest.mark.parametrize("first", ["print(7)", "print(9)"])
def test_a_verdict_does_not_depend_on_the_reply_that_came_first(first, tmp_path):
    program("bwrap")
    counted, measured = ({"kind": "stdio", "settings": {"inputs": [""], "outputs": [out]}} for out in "78")
    parts = [{"name": "counted", **counted}, {"name": "measured", "weight": 0, **measured}]
    combined = printing("combined", "print(7)") | {"verifier": {"kind": "combined", "settings": {"parts": parts}}}
    with Rewards(tasks(tmp_path, combined, printing("indented", "  print(7)"))) as rewards:
        for name, expected in (("combined", PASSED), ("indented", BROKEN)):
            rewards.verdicts([f"tasks-{name}.plain"], fenced(first))
            assert rewards.verdicts([f"tasks-{name}.plain"], fenced("print(3 + 4)"))[0][:2] == expected


def test_a_known_solution_that_failed_in_an_outage_is_checked_again(serve, tmp_path, monkeypatch):
    program("bwrap")
    monkeypatch.setattr(
        "compendium.grading.steps.lifetime_of_control", lambda *given: lifetime_of_control(*given) / 1e6
    )
    server = serve(None)
    server.listing = Raw(503, "busy")
    draft = printing("online", f"import urllib.request as r\nprint(r.urlopen({server.url!r}).read().decode())")
    draft["verifier"]["settings"]["network"] = True
    keys = ["tasks-online.plain"] * 2
    with Rewards(tasks(tmp_path, draft), sandbox="bubblewrap") as rewards:
        assert [verdict[:2] for verdict in rewards.verdicts(keys, [RIGHT, WRONG])] == [BROKEN] * 2
        server.listing = Raw(200, "7")
        assert rewards.score(keys, [RIGHT, WRONG]) == [1, 0]


def test_a_reply_cannot_make_a_sound_task_look_broken(tmp_path):
    program("bwrap")
    settings = {"setup": "from solution import f\nx = f()", "tests": "assert f() == x == 7", "names": ["f"]}
    draft = {"instructions": "Write f.", "kind": "code", "verifier": {"kind": "function", "settings": settings}}
    replies = fenced("def f(): return 7", "def f(): return 1 / 0", "g = 1")
    with Rewards(tasks(tmp_path, draft)) as rewards:
        assert rewards.score(["tasks-000000.plain"] * 3, replies) == [1, 0, 0]


def test_an_outage_of_the_judge_is_masked_and_training_goes_on(serve, tmp_path):
    answers = ["VERDICT: NO"]
    judge = serve(lambda request: answers[-1])
    with Rewards(tasks(tmp_path, JUDGED), on_fault="mask", retries=0, **judge.judging) as rewards:
        assert rewards.score(["tasks-000000.plain"], ["Bergen"]) == [0]
        answers.append(Raw(503, "busy"))
        assert rewards.score(["tasks-000000.plain"] * 20, [f"Town {n}" for n in range(20)]) == [None] * 20
        answers.append("VERDICT: NO")
        assert rewards.score(["tasks-000000.plain"], ["Tromsø"]) == [0]
