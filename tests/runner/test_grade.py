import pytest

import compendium
from tests.support.examples import import_example
from tests.support.files import sums, table, write_lines

LINE = {"source_row": 0, "encoding": "plain", "response": "100"}


def test_lines_are_numbered_by_task_and_encoding(tmp_path):
    chat = [{"role": "user", "content": "Q"}, {"role": "assistant", "content": "\\boxed{101}"}]
    lines = [
        {"task_id": "sums-000001", "encoding": "boxed", "response": chat},
        LINE,
        {"source_row": 1, "encoding": "boxed", "response": "101"},
        LINE | {"encoding": "file", "response": "99"},
    ]
    compendium.grade(sums(tmp_path), write_lines(tmp_path / "r.jsonl", lines), tmp_path / "run")
    assert [(row["lowering_id"], row["sample"], row["reward"]) for row in table(tmp_path / "run")] == [
        ("sums-000000.plain", 0, 1),
        ("sums-000000.file", 0, 0),
        ("sums-000001.boxed", 0, 1),
        ("sums-000001.boxed", 1, None),
    ]


def test_a_line_for_a_rejected_row_is_skipped_and_counted(tmp_path):
    import_example("gsm8k/word-problems.jsonl", tmp_path / "data")
    responses = write_lines(tmp_path / "r.jsonl", [LINE, LINE | {"source_row": 5}])
    result = compendium.grade(tmp_path / "data", responses, tmp_path / "run")
    assert (result["attempts"], result["skipped"]) == (1, {"its row was rejected at import": 1})


@pytest.mark.parametrize(("response", "reward"), [("#### 1,340", 1), ("#### 1340.0", 0), ("1340", None)])
def test_the_source_encoding_keeps_the_source_s_faults(response, reward, tmp_path):
    import_example("gsm8k/word-problems.jsonl", tmp_path / "data")
    responses = write_lines(tmp_path / "r.jsonl", [{"source_row": 1, "response": response}])
    compendium.grade(tmp_path / "data", responses, tmp_path / "run", encoding="source")
    assert table(tmp_path / "run")[0]["reward"] == reward


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"source_row": 9}, "no source_row 9"),
        ({"task_id": "sums-9"}, "no task 'sums-9'"),
        ({"task_id": "sums-000001"}, "not from source_row 0"),
        ({"encoding": "boxd"}, "Did you mean 'boxed'"),
        ({"encoding": None}, "--encoding"),
        ({"response": None}, "no response"),
        ({"response": float("nan")}, "no response"),
        ({"response": [{"role": "assistant", "content": None}]}, "no response"),
        ({"response": [{"role": "user", "content": "100"}]}, "turn of the assistant"),
    ],
)
def test_a_bad_line_is_named(change, words, cli, tmp_path):
    responses = write_lines(tmp_path / "r.jsonl", [LINE, LINE | change])
    cli("grade", sums(tmp_path), responses, "-o", tmp_path / "run").refused("r.jsonl, line 2", words)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    "change",
    [
        {"finish_reason": "abort"},
        {"finish_reason": "error", "response": None},
        {"error": "HTTP 500", "response": ""},
        {"finish_reason": {"type": "abort"}},
        {"finish_reason": "failed", "stop_reason": "stop"},
        {"error": {"code": 500}, "response": None},
        {"finish_reason": "content_filter", "response": ""},
        {"finish_reason": "content_filter", "response": [{"role": "assistant", "content": None}]},
    ],
)
def test_a_failed_request_is_not_scored(change, tmp_path):
    compendium.grade(sums(tmp_path), write_lines(tmp_path / "r.jsonl", [LINE | change]), tmp_path / "run")
    assert table(tmp_path / "run")[0]["status"] == "infra_error"


def test_a_source_row_that_fits_several_specs_is_an_error(cli, tmp_path):
    for name in "ab":
        write_lines(tmp_path / f"{name}.json", [{"q": name, "a": 1}] * 2)
    compendium.import_corpus("table", tmp_path / "*.json", tmp_path / "data", prompt="q", answer="a", kind="number")
    cli("grade", tmp_path / "data", write_lines(tmp_path / "r.jsonl", [LINE]), "-o", tmp_path / "run").refused(
        "several"
    )


@pytest.mark.parametrize(
    ("change", "status"),
    [
        *[({"error": none}, "graded") for none in (None, "", "None", False, {})],
        ({"finish_reason": "content_filter"}, "graded"),
        ({"finish_reason": "length", "response": [{"role": "assistant", "content": None}]}, "extraction_error"),
    ],
)
def test_a_request_that_did_not_fail_is_scored(change, status, tmp_path):
    compendium.grade(sums(tmp_path), write_lines(tmp_path / "r.jsonl", [LINE | change]), tmp_path / "run")
    assert table(tmp_path / "run")[0]["status"] == status


def test_a_table_s_cell_may_hold_messages(tmp_path):
    cell = '"[{""role"": ""assistant"", ""content"": ""7 + 93\\n100""}]"'
    (said := tmp_path / "said.csv").write_text(f"source_row,encoding,response\n0,plain,{cell}\n")
    assert compendium.grade(sums(tmp_path), said, tmp_path / "run")["score"] == 1
