"""Grading an exported Harbor task: by its own grader alone, and under stock Harbor."""

import json
import subprocess
import sys
import tomllib

from tests.support.needs import docker_image, program


def grade_in_task(task, text, scratch, python=sys.executable, flags=("-S",), environment=None):
    """The verdict and the reward file's text. `-S` hides every installed package, Compendium among them."""
    answer, logs = scratch / "answer.txt", scratch / "logs"
    if text is not None:
        answer.write_bytes(text.encode())
    tests = task / "tests"
    subprocess.run(
        [python, "-I", *flags, tests / "grader.zip", tests / "grader.json", answer, logs], check=True, env=environment
    )
    if text is not None:
        answer.unlink()
    reward = logs / "reward.txt"
    return json.loads((logs / "verdict.json").read_text()), reward.read_text() if reward.exists() else None


def grade_anywhere(task, text, scratch, judge):
    """As `grade_in_task`, for a task that may need libraries, a judge, or a container to run code in."""
    environment = {"JUDGE_BASE_URL": judge.url, "JUDGE_MODEL": "judge"}
    if "sandbox" not in json.loads((task / "tests" / "grader.json").read_text())["needs"]:
        return grade_in_task(task, text, scratch, flags=(), environment=environment)[0]
    script = "cp -a /given /tests; mkdir -p /logs/artifacts; cat >/logs/artifacts/answer.txt; bash /tests/test.sh >&2"
    settings = tomllib.loads((task / "task.toml").read_text())["verifier"]["env"]
    argv = ["docker", "run", "--rm", "-i", "--network=none", "-v", f"{task}/tests:/given:ro"]
    argv += [*(f"--env={name}={value}" for name, value in settings.items()), docker_image(), "bash", "-c"]
    return json.loads(
        subprocess.check_output([*argv, f"{script}; cat /logs/verifier/verdict.json"], input=text.encode())
    )


def harbor(*argv):
    return subprocess.run([program("harbor"), *map(str, argv)], capture_output=True, text=True)


def harbor_trials(tasks, agent, scratch):
    """Each task's name, with its reward and the verdict that it wrote."""
    compose = scratch / "fast.yaml"
    compose.write_text("services: {main: {network_mode: none, stop_grace_period: 0s}}")
    jobs = scratch / f"jobs-{agent}"
    done = harbor("run", "-p", tasks, "-a", agent, "-o", jobs, "-n", 5, "--extra-docker-compose", compose, "-y", "-q")
    assert done.returncode == 0, done.stdout + done.stderr
    found = {}
    for path in jobs.glob("*/*/result.json"):
        result = json.loads(path.read_text())
        assert result["reward_valid"], result["exception_info"]
        verdict = json.loads((path.parent / "verifier" / "verdict.json").read_text())
        found[verdict["lowering_id"]] = result["verifier_result"]["rewards"]["reward"], verdict["status"]
    return found
