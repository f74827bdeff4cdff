"""Every writing command leaves its output whole or absent under each fault, and the next try makes the same output.

`pytest tests/faults -rP` prints how often each fault struck.
"""

import os
import random
import shutil
import subprocess
import sys

import pytest

import compendium
from compendium.store import tables
from compendium.store.results_writer import ResultsWriter
from tests.faults.trials import COMMANDS, FEWER_KILLS, TASKS
from tests.support.files import sums, table, write_folder, write_lines
from tests.support.harbor_tasks import task
from tests.support.needs import ROOT, program

READERS = [name for name in COMMANDS if "{0}/sums " in COMMANDS[name] and name != "grow"]
"""A run that grows takes a corrupt shard for another dataset, and refuses that."""


@pytest.fixture
def struck(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "SHARD_ROWS", 16)
    for folder in (inputs := tmp_path / "in", outputs := tmp_path / "out"):
        folder.mkdir()
    compendium.run(sums(inputs, TASKS), inputs / "run", agent="oracle")
    write_lines(
        inputs / "said.jsonl", [{"source_row": n, "encoding": "plain", "response": "107"} for n in range(TASKS)]
    )
    asked = "A farmer packs 37 times {} eggs into boxes of 101. How many eggs are left over?"
    write_lines(inputs / "named.jsonl", [{"question": asked.format(n), "answer": 37 * n % 101} for n in range(TASKS)])
    for n in range(3):
        write_folder(inputs / "harbor" / f"t{n}", task(f"touch {n}", f"test -e {n}"))

    def count(fault, command, *confined):
        argv = [*confined, sys.executable, "-m", "tests.faults.trials", fault, command, inputs, outputs]
        environment = os.environ | {"HOME": str(tmp_path), "TMPDIR": str(inputs), "OPENBLAS_NUM_THREADS": "1"}
        found = int(subprocess.check_output(argv, cwd=ROOT, env=environment))
        print(f"struck: {fault} {command} {found}")
        return found

    return count


@pytest.mark.parametrize("command", COMMANDS)
def test_kill_9(struck, command):
    assert struck("kill", command) == FEWER_KILLS.get(command, 50)


@pytest.mark.parametrize("command", COMMANDS)
def test_a_full_disk(struck, command, tmp_path):
    small = [program("bwrap"), "--dev-bind", "/", "/", "--size", str(8 << 20), "--tmpfs", tmp_path / "out"]
    assert struck("full_disk", command, *small) > 0


@pytest.mark.parametrize("command", COMMANDS)
def test_two_commands_on_one_output(struck, command):
    assert struck("twice", command) <= 4


@pytest.mark.parametrize("command", READERS)
def test_a_corrupt_shard(struck, command):
    assert struck("corrupt_shard", command) >= 2


@pytest.mark.parametrize(
    "command", [name for name in COMMANDS if name not in ("build", "import_auto", "import_harbor")]
)
def test_an_object_store_that_fails_a_write(struck, command):
    assert struck("failed_write", command) > 0


def test_a_full_disk_leaves_no_part_of_a_proposed_recipe(tmp_path):
    """The next try would take that for a recipe that the user has edited."""
    source = write_lines(
        tmp_path / "odd.jsonl", [{"question": f"What is {n} + 100?", "answer": n + 100} for n in range(40)]
    )
    (here := tmp_path / "here").mkdir()
    small = [program("bwrap"), "--dev-bind", "/", "/", "--size", "4096", "--tmpfs", here, "--chdir", here]
    command = [sys.executable, "-m", "compendium", "import", "auto", source, "-o", tmp_path / "out", "-q"]
    done = subprocess.run(
        [*small, "sh", "-c", 'echo > ballast; "$@"; ls -A', "sh", *command], capture_output=True, text=True
    )
    assert "cannot be written to odd.recipe.yaml" in done.stderr and done.stdout == "ballast\n"


def test_a_torn_journal_and_a_corrupt_shard_of_results(cli, tmp_path, monkeypatch):
    launch, run = ["run", sums(tmp_path, 20), "-o", tmp_path / "run", "--agent", "oracle"], tmp_path / "run"
    with monkeypatch.context() as patched:
        patched.setattr(ResultsWriter, "close", lambda self: None)
        cli(*launch)
    whole, dice = (run / "journal" / "00000.jsonl").read_bytes(), random.Random(0)
    for _ in range(50):
        start, end = sorted(dice.sample(range(len(whole)), 2))
        shutil.rmtree(run / "results", ignore_errors=True)
        (run / "journal").mkdir(exist_ok=True)
        (run / "journal" / "00000.jsonl").write_bytes(
            dice.choice([whole[:end], whole[:start] + bytes(end - start) + whole[end:]])
        )
        assert cli(*launch).code == 0
        assert [(row["position"], row["reward"]) for row in table(run)] == [(n, 1) for n in range(20)]
    (shard := min((run / "results").iterdir())).write_bytes(shard.read_bytes()[:-20])
    cli(*launch).refused(shard.name, "damaged")
    shard.unlink()
    assert (cli(*launch).code, len(table(run))) == (0, 20)
