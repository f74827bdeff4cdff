import inspect
import subprocess
import sys

import pytest

import compendium
from compendium.cli import _COMMANDS, _parser

HEAVY = {"aiohttp", "asyncio", "fsspec", "jinja2", "numpy", "openpyxl", "pyarrow", "pydantic", "sympy", "tqdm", "yaml"}


@pytest.mark.parametrize("argv", [["--help"], ["run", "--help"], ["--version"]])
def test_help_loads_no_heavy_library(argv):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "compendium", *argv], capture_output=True, text=True
    )
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert (done.returncode, "compendium.cli" in loaded, loaded & HEAVY) == (0, True, set())


@pytest.mark.parametrize("command", _COMMANDS)
def test_each_flag_is_an_argument_of_a_public_function(command):
    function = _COMMANDS[command][1]
    assert function in compendium.__all__
    flags = {action.dest for action in _parser()._actions[-1].choices[command]._actions} - {"help", "json", "each"}
    assert flags <= inspect.signature(getattr(compendium, function)).parameters.keys()


@pytest.mark.parametrize(
    ("argv", "words"),
    [
        ([], "COMMAND"),
        (["run", "x"], "--output"),
        (["import", "gsm8", "x", "-o", "y"], "Did you mean 'gsm8k'"),
        (["import", "gsm8k", "x", "-o", "y"], "x does not exist"),
        (["import", "table", "x", "-o", "y", "--kind", "text"], "--prompt COLUMN and --answer COLUMN"),
        (["report", "."], "is not a run"),
    ],
)
def test_bad_usage_is_one_line_and_exit_2(argv, words, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cli(*argv).refused(words)


def test_an_unknown_flag_points_to_its_command_s_help(cli):
    cli("doctor", "--fast").refused("--fast", "`compendium doctor --help`")
