"""Our agent, environments and verifier in Harbor's own lifecycle, and the engine that drives it."""

import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import compendium
from tests.support.examples import EXAMPLES, import_example
from tests.support.files import store, sums, table, tree
from tests.support.harbor import ending, job, with_plugins
from tests.support.needs import docker_image, program, reasoning_gym
from tests.support.server import Raw, adds, calling, fair_judge, in_turn
from tests.support.tasks import TOUCH, moves, tasks

pytestmark = pytest.mark.harbor_conformance

ON_HOST = "-e", "compendium.harbor:Bubblewrap", "--verifier", "compendium.harbor:HostVerifier"


def rows(folder, *apart):
    return [{name: row[name] for name in row if name not in ("seconds", *apart)} for row in table(folder)]


def test_the_example_suite_gives_the_rows_that_our_runner_does(plugins, serve, openenv_server, tmp_path):
    reasoning_gym(), program("chromium")
    specs = []
    for example in EXAMPLES:
        import_example(example, tmp_path / "one")
        found = list(compendium.read_specs(tmp_path / "one"))[: None if example.startswith(("task/", "nemo")) else 1]
        specs += [spec.model_copy(update={"id": f"{example.partition('/')[0]}-{spec.id}"}) for spec in found]
    dataset, judge = store(tmp_path / "all", specs), serve(fair_judge)
    launch = {"agent": "oracle", "servers": {"game": openenv_server}, "concurrency": 4, **judge.judging}
    compendium.run(dataset, tmp_path / "ours", **launch)
    # With a script and no binding, the engine would take Harbor's own oracle, in Docker.
    config = tmp_path / "config.yaml"
    config.write_text("environment: {import_path: 'compendium.harbor:Bubblewrap'}")
    assert compendium.run(dataset, tmp_path / "harbors", harbor_config=config, **launch, **plugins)["score"] == 1
    assert rows(tmp_path / "harbors", "submissions") == rows(tmp_path / "ours", "submissions")
    again = compendium.grade(dataset, tmp_path / "harbors", tmp_path / "again", **judge.judging)
    assert (again["score"], again["attempts"]) == (1, len(specs))


def test_the_job_config_runs_and_a_failing_endpoint_is_never_a_valid_zero(serve, tmp_path):
    def model(request):
        number = request["messages"][0]["content"].split()[2]
        assert request["messages"][0]["content"].endswith(
            "holds only the final answer as a single number.\n\nBe brief."
        )
        return {"1": Raw(500), "2": Raw(0), "3": Raw(200, "<html>"), "4": "No idea.\n5"}.get(number) or adds(request)

    compendium.lower(sums(tmp_path, 5), tmp_path / "out", target="harbor")
    flags = (
        "--ak",
        "model=scripted",
        "--ak",
        "retries=0",
        "--base-url",
        serve(model).url,
        "--extra-instruction",
        "Be brief.",
    )
    trials = job(tmp_path / "jobs", "-c", "configs/chat.yaml", *flags, plugins=True, cwd=tmp_path / "out")
    faults = [("infra_error", None)] * 3
    assert [ending(trials[name]) for name in sorted(trials)] == [("graded", 1), *faults, ("graded", 0)]
    (run,) = compendium.report(tmp_path / "jobs")["runs"]
    assert (run["agent"], run["score"], run["reasons"]["endpoint_failed"]) == ("compendium-chat with scripted", 0.5, 3)


def test_harbors_time_limit_is_graded_unless_the_endpoint_used_it_up(plugins, serve, tmp_path):
    def model(request):
        if "slowly" in request["messages"][0]["content"]:
            time.sleep(8)
        return calling(("bash", {"command": "touch done; sleep 60"}))

    program("bwrap")
    (config := tmp_path / "config.yaml").write_text("agent: {override_timeout_sec: 3}")
    dataset = tasks(tmp_path, TOUCH, TOUCH | {"instructions": "Make the file done, slowly."})
    compendium.run(dataset, tmp_path / "run", harbor_config=config, **serve(model).launch, **plugins)
    found = [(row["status"], row["reward"], row["stop_reason"]) for row in table(tmp_path / "run")]
    assert found == [("graded", 1, "max_seconds"), ("infra_error", None, "error")]
    trajectory = next((tmp_path / "run" / "trials").glob("*000000*/agent/trajectory.json"))
    check = "import sys, harbor.models.trajectories as t; print(t.Trajectory.model_validate_json(sys.stdin.read()).steps[1].tool_calls[0].function_name)"
    assert (
        subprocess.check_output([with_plugins().with_name("python"), "-c", check], stdin=trajectory.open()) == b"bash\n"
    )


def test_harbors_oracle_runs_in_our_environments_or_is_refused(tmp_path):
    program("bwrap")
    specs = []
    for example in ("task/steps.yaml", "task/mcp.yaml", "task/files.yaml"):
        import_example(example, tmp_path / "one")
        specs += compendium.read_specs(tmp_path / "one")
    compendium.lower(store(tmp_path / "all", specs), tmp_path / "out", target="harbor")
    trials = job(tmp_path / "jobs", "-p", tmp_path / "out" / "tasks", "-a", "oracle", *ON_HOST, plugins=True)
    refused = trials.pop("mcp-tidy-notes.state")
    assert [ending(trial) for trial in trials.values()] == [("graded", 1)] * 4
    assert ending(refused) == ("infra_error", None) and "compendium.harbor:Chat" in refused.verdict.detail


def test_the_simulator_and_a_step_that_never_ran(plugins, serve, tmp_path):
    dataset = tasks(tmp_path, {"steps": [TOUCH, TOUCH | {"instructions": "Keep it."}]})
    launch = {"max_turns": 1, **serve(moves("touch done")).launch}
    compendium.run(dataset, tmp_path / "ours", binding="simulator", **launch)
    compendium.run(dataset, tmp_path / "plugged", binding="simulator", **launch, **plugins)
    assert rows(tmp_path / "plugged", "submissions") == rows(tmp_path / "ours", "submissions")
    compendium.run(dataset, tmp_path / "docker", binding="docker", sandbox_image=docker_image(), **launch, **plugins)
    for folder in ("plugged", "docker"):
        (row,) = table(tmp_path / folder)
        assert (row["reward"], row["stop_reason"], row["detail"]) == (0.5, "max_turns", "step 2: step_never_ran")


def test_our_agent_in_docker_uses_the_sidecars_tools_and_user(plugins, serve, tmp_path):
    import_example("task/user.yaml", tmp_path / "user")
    import_example("workplace/rows.jsonl", tmp_path / "office")
    asking, office = (next(compendium.read_specs(tmp_path / name)) for name in ("user", "office"))
    work = calling(*((call["name"], call["arguments"]) for call in json.loads(office.private.checks[0].oracle)))
    for engine, folder in (({}, "ours"), (plugins | {"sandbox": "docker", "sandbox_image": docker_image()}, "docker")):
        talk, act = in_turn("How many people?", "How many each?", "14"), in_turn(work, "Done.")
        model = serve(lambda request, talk=talk, act=act: (act if request.get("tools") else talk)(request))
        dataset = store(tmp_path / f"{folder}-data", [asking, office])
        assert compendium.run(dataset, tmp_path / folder, **model.launch, **engine)["score"] == 1
    apart = "submissions", "files", "binding"
    assert rows(tmp_path / "docker", *apart) == rows(tmp_path / "ours", *apart)
    assert compendium.grade(dataset, tmp_path / "docker", tmp_path / "again")["score"] == 1


def test_a_stock_agent_through_the_engine_and_no_key_is_stored(serve, monkeypatch, tmp_path):
    program("harbor")
    monkeypatch.setenv("MY_KEY", "hush-hush-hush")
    keys = [{"keystrokes": "echo 100 > /logs/artifacts/answer.txt\n", "duration": 0.5}]
    model = serve(lambda request: json.dumps({"analysis": "", "plan": "", "commands": keys, "task_complete": True}))
    (config := tmp_path / "config.yaml").write_text("agent: {kwargs: {record_terminal_session: false}}")
    launch = {"engine": "harbor", "agent": "terminus-2", "harbor_config": config, "sandbox_image": docker_image()}
    dataset = sums(tmp_path, 1)
    assert compendium.run(dataset, tmp_path / "run", api_key_env="MY_KEY", **launch, **model.launch)["score"] == 1
    (row,) = table(tmp_path / "run")
    assert (row["answer"], row["completion_tokens"], json.loads(row["messages"])[1]["role"]) == ("100", 10, "assistant")
    assert model.requests[0]["model"] == "scripted" and "Bearer hush-hush-hush" in model.seen[0][2].values()
    assert not any(b"hush-hush" in data for data in tree(tmp_path / "run").values())
    assert compendium.grade(dataset, tmp_path / "run", tmp_path / "again")["score"] == 1


def test_ctrl_c_loses_nothing_and_the_run_resumes(plugins, serve, tmp_path):
    def model(request):
        if len(server.requests) == 4:
            process.send_signal(signal.SIGINT)
            time.sleep(2)
        return adds(request)

    server = serve(model)
    argv = ["run", sums(tmp_path, 8), "-o", tmp_path / "run", "--engine", "harbor", "--concurrency", "1", *server.flags]
    process = subprocess.Popen([sys.executable, "-m", "compendium", *argv])
    assert process.wait(120) == 130
    result = compendium.run(argv[1], tmp_path / "run", **server.launch, **plugins)
    assert (result["resumed"], result["score"], len(table(tmp_path / "run")), len(server.requests)) == (3, 1, 8, 9)


def test_what_cannot_work_is_one_message(serve, cli, monkeypatch, tmp_path):
    stock, argv = program("harbor"), ["run", sums(tmp_path), "-o", tmp_path / "run", "--engine", "harbor"]
    cli(*argv, "--agent", "terminus2").refused("Did you mean 'terminus-2'")
    cli(*argv, *serve(adds).flags).refused("plug-ins", "`harbor` extra")
    (tmp_path / "config.yaml").write_text("task: {}")
    cli(*argv, "--agent", "nop", "--harbor-config", tmp_path / "config.yaml").refused("config.yaml", "'task'")
    (tmp_path / "config.yaml").write_text("agent: {kwargs: {temperature: 2}}")
    cli(*argv, "--agent", "nop", "--harbor-config", tmp_path / "config.yaml").refused("temperature", "as a flag")
    cli(*argv[:4], "--agent", "terminus-2").refused("--engine harbor")
    monkeypatch.setenv("PATH", str(Path(stock).parent / "nowhere"))
    cli(*argv, "--agent", "oracle").refused("`harbor` extra", "PATH")
    assert not (tmp_path / "run").exists()


def test_a_wrong_key_stops_the_run(plugins, serve, cli, tmp_path):
    argv = ["run", sums(tmp_path), "-o", tmp_path / "run", "--engine", "harbor", *serve(lambda request: Raw(401)).flags]
    cli(*argv).refused("OPENAI_API_KEY")
    assert not (tmp_path / "run").exists()
