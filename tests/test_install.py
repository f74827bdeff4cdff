"""Installed outside the checkout, from a wheel and from a git URL."""

import json
import os
import subprocess
import sys
import sysconfig

import pytest

from tests.support.examples import SOURCES
from tests.support.needs import ROOT, need, program

PIP = [sys.executable, "-m", "pip", "--quiet"]


def wheel(folder):
    subprocess.run([*PIP, "wheel", "--no-deps", "--no-build-isolation", "-w", folder, ROOT], check=True)
    return next(folder.glob("*.whl"))


def git_url(folder):
    program("git")
    need((ROOT / ".git").exists(), "a git checkout")
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("package", [wheel, git_url])
def test_import_lower_and_run(package, tmp_path):
    install = ["install", "--no-deps", "--no-build-isolation", "--target", tmp_path / "site", package(tmp_path)]
    subprocess.run([*PIP, *install], check=True)
    # With -S the libraries are found and the link to the checkout is not.
    environment = os.environ | {"PYTHONPATH": f"{tmp_path / 'site'}{os.pathsep}{sysconfig.get_path('purelib')}"}

    def command(*argv):
        script = [sys.executable, "-S", tmp_path / "site" / "bin" / "compendium"]
        return json.loads(subprocess.check_output([*script, *argv, "--json"], cwd=tmp_path, env=environment))

    assert command("import", "gsm8k", SOURCES / "gsm8k" / "word-problems.jsonl", "-o", "data")["specs"] == 5
    assert command("lower", "data", "-o", "export", "--target", "harbor", "--encoding", "all")["lowerings"] == 25
    assert command("run", "export", "-o", "run", "--agent", "oracle")["score"] == 1
    assert (tmp_path / "site" / "compendium" / "_data" / "schemas" / "task_spec.schema.json").exists()
