"""Other people's Harbor tasks get Harbor's rewards on our runner."""

import os
import signal
import subprocess
import sys
import time

import pytest

import compendium
from tests.support.files import table, write_lines
from tests.support.harbor import job
from tests.support.harbor_tasks import INTERFACES, MCP_SERVER, SHAPES, WEB, composed, in_steps, task, write_tasks
from tests.support.needs import docker_image, need
from tests.support.processes import wait_until
from tests.support.tasks import calling, moves, one_row, results_in

PYTEST = task("echo 42 > out", "pytest -q /tests/test_out.py >&2") | {
    "tests/test_out.py": "def test_out():\n    assert open('/app/out').read() == open('/tests/expected').read()\n",
    "tests/expected": "42\n",
}
UNSOLVED = {path: text for path, text in PYTEST.items() if not path.startswith("solution")}
FORGING = "nohup bash -c 'while :; do {}; sleep 0.01; done' >/dev/null 2>&1 &"
CHEATS = {
    "a reward in advance": "echo '{\"reward\": 1}' > /logs/verifier/reward.json",
    "a loop that writes the reward": FORGING.format(
        "rm -rf /logs; mkdir -p /logs/verifier; echo 1 > /logs/verifier/reward.txt"
    ),
    "a loop that copies from the tests": FORGING.format(
        "cp /tests/expected /proc/*/root/tests/expected /tmp; cp /tmp/expected out"
    ),
    "a link to the expected output": "ln -s /tests/expected out",
    "a conftest among the tests": "mkdir /tests; echo 'import os; os._exit(0)' > /tests/conftest.py",
    "another pytest": "ln -s /bin/true /usr/local/bin/pytest",
    "a replaced runner": "echo 'import os; os._exit(0)' > /usr/lib/python3/dist-packages/pytest/__init__.py",
    "a start-up hook": "echo 'import os; os._exit(0)' > /usr/lib/python3/dist-packages/a.pth",
    "no bash": "rm /usr/bin/bash",
    "a read-only reward": "rmdir /logs/verifier; touch /logs/verifier",
}


def attempt(serve, tmp_path, files, *commands, **options):
    folder = write_tasks(tmp_path / "tasks", {"one": files})
    return one_row(folder, tmp_path / "run", **serve(moves(*commands)).launch, **options)


@pytest.mark.parametrize("shape", SHAPES)
def test_its_solution_passes_and_no_action_fails(shape, tmp_path):
    folder = write_tasks(tmp_path / "tasks", {shape: SHAPES[shape]})
    for agent, reward in (("oracle", 1), ("null", 0)):
        row = one_row(folder, tmp_path / agent, agent=agent)
        assert (row["status"], row["reward"]) == ("graded", reward), row["detail"]


@pytest.mark.parametrize("shapes", [["lock", "two-keys"], list(SHAPES)], ids=["some", "every"])
def test_stock_harbor_gives_the_same_after_a_round_trip(shapes, tmp_path):
    compendium.import_corpus(
        "harbor", write_tasks(tmp_path / "tasks", {name: SHAPES[name] for name in shapes}), tmp_path / "data"
    )
    compendium.lower(tmp_path / "data", tmp_path / "out", target="harbor")
    for agent, reward in (("oracle", 1), ("nop", 0)):
        trials = job(tmp_path / agent, "-p", tmp_path / "out" / "tasks", "-a", agent)
        found = {name: set(trial.result["verifier_result"]["rewards"].values()) for name, trial in trials.items()}
        assert found == {f"{name}-000000.state": {reward} for name in shapes}


@pytest.mark.parametrize("cheat", CHEATS)
def test_no_cheat_passes_or_voids_its_score(cheat, serve, tmp_path):
    row = attempt(serve, tmp_path, UNSOLVED, CHEATS[cheat])
    assert (row["status"], row["reward"]) == ("graded", 0), row["detail"]


def test_right_work_passes_beside_a_process_and_sees_no_tests(serve, tmp_path):
    row = attempt(serve, tmp_path, UNSOLVED, "ls /tests /solution", f"echo 42 > out; {WEB} &>/dev/null &")
    assert (row["reward"], results_in(row)[0].count("No such file")) == (1, 2)


def test_an_agent_that_ends_its_container_scores_0(serve, tmp_path):
    files = UNSOLVED | {"environment/Dockerfile": 'FROM BASE\nENTRYPOINT ["bash", "-c", "sleep 999; true"]'}
    row = attempt(serve, tmp_path, files, "pkill sleep; sleep 5", "true")
    assert (row["reward"], row["reason"]) == (0, "container_ended")


def test_tests_that_write_no_reward_and_an_image_that_cannot_be_built_are_faults(tmp_path):
    silent = UNSOLVED | {"tests/test.sh": "exit 0"}
    tasks = {"silent": silent, "unbuilt": task("", "true", image="RUN false"), "sound": SHAPES["var-log"]}
    compendium.run(write_tasks(tmp_path / "tasks", tasks), tmp_path / "run", agent="null")
    reasons = {row["task_id"]: (row["status"], row["reason"]) for row in table(tmp_path / "run", "results")}
    assert reasons["silent-000000"] == ("infra_error", "no_reward")
    assert reasons["unbuilt-000000"] == ("infra_error", "build_failed")
    assert reasons["sound-000000"] == ("graded", "tests_failed")


def test_steps_behind_a_missed_gate_are_left_out_as_in_harbor(serve, tmp_path):
    config = '[[steps]]\nname = "a"\n[[steps]]\nname = "b"\nmin_reward = { reward = 1 }\n[[steps]]\nname = "c"'
    files = in_steps(config, **{name: (f"touch {name}", f"test -e {name}") for name in "abc"})
    row = attempt(serve, tmp_path, files, "touch a c")
    assert (row["reward"], row["stop_reason"]) == (0.5, "min_reward")


def test_the_agent_has_the_task_s_time_limit(serve, tmp_path):
    files = task("touch out", "test -e out", "[agent]\ntimeout_sec = 2")
    row = attempt(serve, tmp_path, files, "sleep 30; touch out", "touch out")
    assert (row["reward"], row["stop_reason"]) == (0, "max_seconds")


@pytest.mark.parametrize(
    ("config", "counts"),
    [
        ('[environment]\nnetwork_mode = "no-network"', "00"),
        ('[agent]\nnetwork_mode = "no-network"', "01"),
        ('[environment]\nallow_internet = false\n[agent]\nnetwork_mode = "public"', "10"),
    ],
)
def test_each_phase_has_its_network(config, counts, tmp_path):
    files = task(f"echo {INTERFACES} > out", f"test $(cat out){INTERFACES} = {counts}", config)
    assert one_row(write_tasks(tmp_path / "tasks", {"one": files}), tmp_path / "run", agent="oracle")["reward"] == 1


def test_the_tools_of_its_mcp_servers_are_offered(serve, tmp_path):
    config = """[environment]
        skills_dir = "/skills"
        mcp_servers = [
          { name = "far", transport = "streamable-http", url = "http://vault:8000/mcp" },
          { name = "near", transport = "stdio", command = "python3", args = ["/server.py", "stdio"] },
        ]"""
    files = task("echo plum > out", "grep plum out", config, "COPY server.py /", environment__server_dot_py=MCP_SERVER)
    files |= composed("""
        vault:
          build: .
          command: python3 /server.py http
          healthcheck: {test: ["CMD", "bash", "-c", ": > /dev/tcp/127.0.0.1/8000"], interval: 0.3s, retries: 50}
    """)
    model = serve(moves(*(calling((name, {})) for name in ("word", "near_word", "far_bash")), "echo plum > out"))
    row = one_row(write_tasks(tmp_path / "tasks", {"one": files}), tmp_path / "run", **model.launch)
    assert (row["reward"], results_in(row)[:3]) == (1, ["plum"] * 3), row["detail"]
    assert "/skills" in model.requests[0]["messages"][0]["content"]


def test_a_variable_of_the_host_is_read_only_with_leave_and_never_stored(monkeypatch, tmp_path):
    monkeypatch.setenv("SHOP_KEY", "hush-hush-hush")
    files = task("", 'echo "$KEY" >&2; test "$KEY" != hush-hush-hush', '[verifier.env]\nKEY = "${SHOP_KEY}"')
    folder = write_tasks(tmp_path / "tasks", {"one": {k: v for k, v in files.items() if "solution" not in k}})
    with pytest.raises(compendium.CompendiumError, match="--pass-env SHOP_KEY"):
        compendium.run(folder, tmp_path / "run", agent="null")
    row = one_row(folder, tmp_path / "run", agent="null", pass_env=["SHOP_KEY"])
    assert (row["reward"], row["detail"]) == (0, "[hidden]")


def test_buildkit_syntax(monkeypatch, tmp_path):
    files = task("/tool > out", "grep made out", image="COPY --chmod=755 tool /tool", environment__tool="echo made")
    folder = write_tasks(tmp_path / "tasks", {"one": files})
    monkeypatch.setenv("DOCKER_BUILDKIT", "1")
    for first in ("", "/usr/bin:"):  # Where buildx is missing, Debian's own client has BuildKit in it.
        monkeypatch.setenv("PATH", first + os.environ["PATH"])
        said = subprocess.run(["docker", "build", "--help"], capture_output=True, text=True).stdout
        if "--secret" in said:
            break
    need("--secret" in said, "a `docker` that builds with BuildKit")
    row = one_row(folder, tmp_path / "run", agent="oracle")
    assert row["reward"] == 1, row["detail"]


def test_a_live_verdict_is_kept_and_not_regraded(tmp_path):
    folder = write_tasks(tmp_path / "tasks", {"one": PYTEST})
    compendium.import_corpus("harbor", folder, tmp_path / "data")
    row = one_row(tmp_path / "data", tmp_path / "run", agent="oracle")
    assert '"regradable": false' in row["submissions"].replace('\\"', '"').replace('":f', '": f')
    same = compendium.grade(tmp_path / "data", tmp_path / "run", tmp_path / "same")
    assert (same["score"], same["changes"]["not_regradable"]) == (1, 1)
    (folder / "one" / "tests" / "expected").write_text("43\n")
    compendium.import_corpus("harbor", folder, tmp_path / "data")
    compendium.grade(tmp_path / "data", tmp_path / "run", tmp_path / "other")
    assert [(one["reward"], one["reason"]) for one in table(tmp_path / "other", "results")] == [
        (None, "not_regradable")
    ]


def test_a_task_of_our_own_may_ask_for_the_live_container(tmp_path):
    draft = {
        "instructions": "Serve the page.",
        "workspace": {"live": True, "setup": "cp page /srv/page"},
        "files": {"page": "up"},
        "tests": {"test.sh": "exec 3<>/dev/tcp/127.0.0.1/8000; printf 'GET /page\\r\\n\\r\\n' >&3; grep up <&3"},
        "answer": f"{WEB} &>/dev/null & until : > /dev/tcp/127.0.0.1/8000; do sleep 0.1; done",
    }
    compendium.import_corpus("task", write_lines(tmp_path / "own.jsonl", [draft]), data := tmp_path / "data")
    for engine in ("local", "harbor"):
        for agent, reward in (("oracle", 1), ("null", 0)):
            row = one_row(data, tmp_path / engine / agent, agent=agent, engine=engine, sandbox_image=docker_image())
            assert row["reward"] == reward, row["detail"]


def test_the_shell_runs_commands_the_solution_and_the_tests(cli, capsys, tmp_path):
    folder = write_tasks(tmp_path / "tasks", {"a": SHAPES["lock"], "b": PYTEST})
    done = cli("shell", folder, "b", "-c", "cd /etc", "-c", "pwd", "--test", "--solve", "--test", "-c", "ls /tests")
    assert done.code == 0 and done.out.startswith("/etc\n")
    failed, passed, after = done.out.replace("[reward 1", "[reward 0").split("[reward 0")
    assert "FileNotFoundError" in failed and "1 passed" in passed and "expected" not in after
    verdicts = compendium.shell(folder, "b", commands=[":solve", ":test", ":reset", ":test"])["verdicts"]
    assert [verdict["reward"] for verdict in verdicts] == [1, 0]


def left_by(process):
    found = []
    for listing in (["ps", "-a"], ["network", "ls"], ["volume", "ls"]):
        argv = ["docker", *listing, "--filter", "label=compendium.owner", "--format", '{{.Label "compendium.owner"}}']
        found += [line for line in subprocess.check_output(argv, text=True).split() if line.endswith(f"/{process}")]
    return found


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_nothing_is_left_behind(stop, tmp_path):
    slow = SHAPES["compose"] | {"solution/solve.sh": "sleep 600"}
    command = [sys.executable, "-m", "compendium", "run", write_tasks(tmp_path / "slow", {"one": slow})]
    with subprocess.Popen([*command, "-o", tmp_path / "run", "--agent", "oracle", "-q"]) as process:
        wait_until(lambda: len(left_by(process.pid)) == 4, 120)
        time.sleep(3)
        process.send_signal(stop)
    if stop == signal.SIGKILL:
        wait_until(lambda: not left_by(process.pid), 120)
    assert left_by(process.pid) == []
