"""Grading an exported Harbor task: by its own grader alone, and under stock Harbor."""

import json
import subprocess
import sys

from tests.support.needs import program


def grade_in_task(task, text, scratch, python=sys.executable):
    """The verdict and the reward file's text. `-S` hides every installed package, Compendium among them."""
    answer, logs = scratch / "answer.txt", scratch / "logs"
    if text is not None:
        answer.write_bytes(text.encode())
    tests = task / "tests"
    subprocess.run([python, "-I", "-S", tests / "grader.zip", tests / "grader.json", answer, logs], check=True)
    if text is not None:
        answer.unlink()
    reward = logs / "reward.txt"
    return json.loads((logs / "verdict.json").read_text()), reward.read_text() if reward.exists() else None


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
