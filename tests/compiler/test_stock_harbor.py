"""Exported tasks under stock Harbor, in Docker."""

import pytest

import compendium
from tests.support.examples import import_example
from tests.support.files import sums
from tests.support.harbor import harbor, harbor_trials
from tests.support.needs import docker_image

pytestmark = pytest.mark.harbor_conformance


def test_lint(tmp_path):
    compendium.lower(sums(tmp_path, 1), tmp_path / "out", target="harbor", encoding="all")
    done = harbor("lint", *(tmp_path / "out" / "tasks").iterdir())
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize(("agent", "outcome"), [("oracle", (1, "graded")), ("nop", (0, "extraction_error"))])
def test_one_task_in_each_encoding(agent, outcome, tmp_path):
    compendium.lower(sums(tmp_path, 1), tmp_path / "out", target="harbor", encoding="all", base_image=docker_image())
    names = [f"sums-000000.{encoding}" for encoding in ("plain", "boxed", "json", "xml", "file")]
    assert harbor_trials(tmp_path / "out" / "tasks", agent, tmp_path) == dict.fromkeys(names, outcome)


def test_code_runs_in_the_verifier_s_container_and_cannot_reach_the_tests(tmp_path):
    import_example("stdio/rows.jsonl", tmp_path / "data")
    compendium.lower(
        tmp_path / "data", tmp_path / "out", target="harbor", encoding="file,plain", base_image=docker_image()
    )
    tasks = tmp_path / "out" / "tasks"
    cheat = """
import json
settings = json.load(open("/tests/grader.json"))["grader"]["settings"]
print(settings["outputs"][settings["inputs"].index(input() + chr(10))])
"""
    (tasks / "rows-000000.file" / "solution" / "solve.sh").write_text(f"echo '{cheat}' >/logs/artifacts/answer.txt")
    assert harbor("lint", tasks / "rows-000000.plain").returncode == 0
    found = harbor_trials(tasks, "oracle", tmp_path)
    assert found == {"rows-000000.plain": (1, "graded"), "rows-000000.file": (0, "graded")}
