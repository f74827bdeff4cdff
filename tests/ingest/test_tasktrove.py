"""Archives made to TaskTrove's published layout. The modes that need an image are in `test_images.py`."""

import gzip
import json
import tarfile

import pytest

import compendium
from compendium.ingest.builders.tasktrove.archives import members
from tests.support.archives import DAMAGED, FOOTER, archive, clean, raw, write
from tests.support.files import table, write_lines

PREAMBLE = (
    "You are answering a multiple-choice question. Use the terminal.\n---\n\nAnswer the following multiple choice "
    "question. The last line of your response should be in the following format: 'Answer: A/B' (e.g. 'Answer: A').\n\n"
)
OPTIONS = "A: Leek\nB: Pea\nC: Parsnip"
SCHEMA = {"tests/schema.json": json.dumps({"type": "object", "required": ["bed"]})}
MODES = [
    (clean(f"{PREAMBLE}Which?\n{OPTIONS}\n\n{OPTIONS}{FOOTER}", mode="mcq", expected="C", options=2), "Parsnip", "A"),
    (raw("Which?\\nA: Leek\\nB: Pea", expected_answer="B", output_regex="x"), "B", "A"),
    (clean("Which? Write your final answer to `/app/answer.txt`.", mode="math", expected="\\frac12"), "0.5", "2"),
    (raw("Which?", expected_answer="1, 2", answer_type="list"), "1, 2", "2, 1"),
    (raw("Which?", expected_value=100.0, tolerance_abs=0.5, tolerance_rel=0.01), "101", "101.1"),
    (clean("Which?", mode="exact", expected=["fig", "oat"]), "Fig, oat", "fig"),
    (clean("Which?", mode="exact", expected="Fig", ignore_case=False), "Fig", "fig"),
    (clean("Which?", SCHEMA, mode="json-schema", format="yaml"), "bed: 1", "crop: 1"),
    (clean("Which?", mode="csv-columns", required=["bed"]), "bed,crop\n1,kale", "bed,crop"),
    (clean("Which?", mode="xml-elements", any_of=["bed"]), '<a bed="1"/>', "<a/>"),
    (clean("Which?", mode="ifeval", constraints=[{"name": "punctuation:no_comma"}]), "Kale.", "Well, kale."),
]


def test_each_mode_keeps_its_meaning_and_loses_its_delivery_words(tmp_path):
    compendium.import_corpus("auto", write(tmp_path / "a.parquet", [mode[0] for mode in MODES]), tmp_path / "data")
    assert [spec.steps[0].instructions for spec in compendium.read_specs(tmp_path / "data")] == ["Which?"] * len(MODES)
    lines = [{"source_row": at, "response": reply} for at, (_, *replies) in enumerate(MODES) for reply in replies]
    compendium.grade(tmp_path / "data", write_lines(tmp_path / "r.jsonl", lines), tmp_path / "run", encoding="plain")
    assert [row["reward"] for row in table(tmp_path / "run")] == [1, 0] * len(MODES)


def member(name, kind=tarfile.REGTYPE):
    made = tarfile.TarInfo(name)
    made.type, made.linkname = kind, "a"
    return made


@pytest.mark.parametrize(
    ("make", "reason", "words"),
    [
        (lambda: archive({}, member("a", tarfile.SYMTYPE)), "malformed_row", "a link"),
        (lambda: archive({"a": ""}, member("b", tarfile.LNKTYPE)), "malformed_row", "a link"),
        (lambda: archive({"tests/../../a": ""}), "malformed_row", "leaves its root"),
        (lambda: archive({"/a": ""}), "malformed_row", "leaves its root"),
        (lambda: archive({"a": "", "./a": ""}), "malformed_row", "twice"),
        (lambda: archive({str(at): "" for at in range(1025)}), "malformed_row", "1,024 members"),
        (lambda: archive({"a": " " * (40 << 20)}), "malformed_row", "32 MiB"),
        (lambda: MODES[0][0][:-30], "malformed_row", "cut short"),
        (lambda: DAMAGED["a negative size"], "malformed_row", "damaged"),
        (lambda: DAMAGED["a huge negative size"], "malformed_row", "damaged"),
        (lambda: DAMAGED["noise for a header"], "malformed_row", "damaged"),
        *((lambda data=data: data, "malformed_row", "cannot be read") for data in DAMAGED.values()),
        (lambda: b"no archive", "malformed_row", "cannot be read"),
        (lambda: clean("Save it as answer.txt.", mode="math", expected="1"), "malformed_row", "delivery words"),
        (lambda: clean("Which?", mode="math", expected="1", slack=1), "malformed_row", "no key 'slack'"),
        (lambda: clean("Which?", mode="exact", expected=""), "missing_gold", "empty"),
        (lambda: clean("Say purple broccoli.", mode="exact", expected="purple broccoli"), "gold_leak", "its prompt"),
        (lambda: clean("Which?", mode="unsolvable"), "unsupported_environment", "'unsolvable'"),
    ],
)
def test_a_bad_archive_is_a_rejection(make, reason, words, tmp_path):
    compendium.import_corpus("tasktrove", write(tmp_path / "a.parquet", [MODES[0][0], make()]), tmp_path / "data")
    (rejection,) = table(tmp_path / "data", "rejections")
    assert rejection["reason"] == reason and words in rejection["detail"] and "sha256:" in rejection["row"]


def test_the_most_members_fit_with_an_extended_header_each():
    names = [f"{'é' * 100}/{at}" for at in range(1024)]
    assert list(members(b"".join(member(name).tobuf(tarfile.PAX_FORMAT) for name in names) + bytes(1024))) == names


def test_an_archive_zipped_in_several_streams_is_read_whole():
    first, second = (member(name).tobuf() for name in "ab")
    assert list(members(gzip.compress(first) + gzip.compress(second + bytes(1024)))) == ["a", "b"]


def test_workers_give_every_row_in_order_with_its_large_files(tmp_path):
    large = {
        "task.toml": "",
        "instruction.md": "Go.",
        "environment/Dockerfile": "FROM a",
        "tests/test.sh": "#" * 20_000,
    }
    archives = [clean(f"Say {at}.", mode="numeric", expected=str(at)) for at in range(1700)] + [b"", archive(large)]
    result = compendium.import_corpus("tasktrove", write(tmp_path / "a.parquet", archives), tmp_path / "data")
    *specs, last = compendium.read_specs(tmp_path / "data")
    assert [(spec.source.row, spec.private.checks[0].oracle) for spec in specs] == [(n, str(n)) for n in range(1700)]
    assert result["rejections"] == 1 and (tmp_path / "data" / "files" / last.private.checks[0].files[0].hash()).exists()
