"""Tasks that are written by hand."""

import shutil
import subprocess
import sys

import pytest

import compendium
from tests.support.examples import SOURCES
from tests.support.files import table, write_lines
from tests.support.tasks import TOUCH, one_row, tasks


@pytest.mark.parametrize(
    ("change", "reason", "words"),
    [
        ({"workspce": {}}, "malformed_row", "Did you mean 'workspace'"),
        ({"workspace": {"image": "ubuntu:24.04"}}, "malformed_row", "image"),
        ({"workspace": {"workdir": "app"}}, "malformed_row", "absolute path"),
        ({"workspace": {"build": {"a": ""}}}, "malformed_row", "Dockerfile"),
        ({"files": {"../a": ""}}, "malformed_row", "relative path"),
        ({"files": {"a": {"from": "../outside"}}}, "malformed_row", "leaves"),
        ({"files": {"a": {"from": "link"}}}, "malformed_row", "leaves"),
        ({"files": {"a": {"from": "absent"}}}, "malformed_row", "no file"),
        ({"files": "absent"}, "malformed_row", "no folder"),
        ({"steps": [TOUCH]}, "malformed_row", "belongs in one of them"),
        ({"tests": {}}, "missing_gold", "needs a verifier"),
        ({"tests": {"check.sh": ""}}, "unparseable_gold", "no test.sh"),
        ({"verifier": {"kind": "number", "settings": {"expected": "1"}}}, "unparseable_gold", "does not grade"),
        ({"tests": {"test.sh": "echo 0 > /logs/verifier/reward.txt"}}, "unparseable_gold", "reward: file"),
        ({"kind": "number", "answer": "1"}, "malformed_row", "never run its tests"),
        ({"answer": "#!/usr/bin/env python3\nprint(1)"}, "unparseable_gold", "run by bash"),
        ({"capabilities": ["filesystem"]}, "cannot_be_passed", "shell script"),
        ({"answer": [{"tool": "bash"}]}, "unparseable_gold", "needs a name"),
        ({"tools": [{"name": "absent"}]}, "unsupported_environment", "no provider named"),
        ({"tools": [{"name": "workplace"}]}, "malformed_row", "emails.csv"),
        ({"tools": [{"name": "a", "provider": "mcp", "settings": {"env": {}}}]}, "malformed_row", "no setting 'env'"),
        ({"user": {}}, "malformed_row", "brief or a script"),
        ({"name": "First"}, "duplicate", "'first'"),
    ],
)
def test_a_task_that_cannot_work_is_a_rejection_that_says_why(change, reason, words, tmp_path):
    (folder := tmp_path / "source").mkdir()
    (tmp_path / "outside").write_text("hush")
    (folder / "link").symlink_to(tmp_path / "outside")
    compendium.import_corpus(
        "task", write_lines(folder / "a.jsonl", [TOUCH | {"name": "first"}, TOUCH | change]), tmp_path / "data"
    )
    (rejection,) = table(tmp_path / "data", "rejections")
    assert rejection["reason"] == reason and words in rejection["detail"], rejection["detail"]


def test_yaml_keeps_text_as_it_is_written_and_a_bad_row_does_not_stop_the_rest(tmp_path):
    answers = ["no", "007", "1.10", "12:30", "2024-01-05"]
    rows = "".join(f"- {{instructions: Say it., kind: text, answer: {answer} }}\r\n" for answer in answers)
    (tmp_path / "a.yml").write_bytes(f"\ufeff{rows}- {{kind: text, kind: text}}\r\n- words\r\n---\r\n".encode())
    assert compendium.import_corpus("task", tmp_path / "a.yml", tmp_path / "data")["rejections"] == 2
    assert [spec.private.checks[0].oracle for spec in compendium.read_specs(tmp_path / "data")] == answers


def test_a_recipe_can_make_a_whole_task_of_each_row(tmp_path):
    recipe = """columns: {word: word}
task: "{'instructions': 'Write ' ~ word, 'answer': 'echo ' ~ word ~ ' > a', 'verifier': {'kind': 'files', 'settings': {'expected': {'a': word}}}}"
"""
    (tmp_path / "words.yaml").write_text(recipe)
    compendium.import_corpus(
        tmp_path / "words.yaml", write_lines(tmp_path / "a.jsonl", [{"word": "oak"}]), tmp_path / "data"
    )
    assert one_row(tmp_path / "data", tmp_path / "run", agent="oracle", binding="simulator")["reward"] == 1


def test_a_large_file_is_kept_once_travels_with_an_export_and_is_checked(tmp_path):
    draft = {"instructions": "How long is it?", "kind": "number", "answer": 1, "files": {"big": "x" * 99_999}}
    compendium.lower(tasks(tmp_path, draft, draft), tmp_path / "export", target="chat")
    shutil.rmtree(tmp_path / "tasks")
    (stored,) = (tmp_path / "export" / "dataset" / "files").iterdir()
    argv = [sys.executable, "-m", "compendium", "run", tmp_path / "export", "--agent", "oracle", "-o"]
    assert "score 1.000" in subprocess.check_output([*argv, tmp_path / "run"], text=True)
    stored.write_text("changed")
    assert "missing or damaged" in subprocess.run([*argv, tmp_path / "other"], capture_output=True, text=True).stderr


def test_workplace_says_where_its_seed_tables_are_to_come_from(cli, tmp_path):
    rows = shutil.copy(SOURCES / "workplace" / "rows.jsonl", tmp_path)
    cli("import", "workplace", rows, "-o", tmp_path / "data").refused("--data FOLDER", "emails.csv")
    assert cli("import", "workplace", rows, "-o", tmp_path / "data", "--data", SOURCES / "workplace" / "data").code == 0


def test_a_dataset_with_large_files_can_be_imported_again(tmp_path):
    for size in (50_000, 60_000):
        (spec,) = compendium.read_specs(tasks(tmp_path, TOUCH | {"files": {"a": "x" * size}}))
        assert len(spec.steps[0].files[0].read()) == size
