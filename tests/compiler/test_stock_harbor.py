"""Exported tasks under stock Harbor, in Docker."""

import pytest

import compendium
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
