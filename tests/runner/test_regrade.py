import pytest

import compendium
from tests.support.files import table, write_lines
from tests.support.server import Raw, calling, in_turn


def dataset(folder, *rows):
    source = write_lines(folder / "quiz.jsonl", [{"q": question, "a": answer} for question, answer in rows])
    compendium.import_corpus("table", source, folder / "data", prompt="q", answer="a", kind="number")
    return folder / "data"


def test_a_mended_gold_changes_verdicts_and_nothing_else(serve, cli, tmp_path):
    writes = calling(("write_file", {"path": "answer.txt", "content": "2"}))
    model = serve(in_turn("2", writes, "Done.", Raw(500), "no file"))
    launch = {"encoding": "plain,file", "concurrency": 1, "retries": 0, **model.launch}
    compendium.run(dataset(tmp_path, ("1 + 1?", 3), ("2 + 2?", 4)), tmp_path / "run", **launch)
    done = cli("grade", dataset(tmp_path, ("1 + 1?", 2), ("2 + 2?", 4)), tmp_path / "run", "-o", tmp_path / "again")
    assert (done.code, len(model.requests)) == (1, 5)
    assert "2 verdicts changed; the score was 0.000" in done.out and "quiz-000000.file sample 0: 0 -> 1" in done.out
    before, after = (sorted(table(tmp_path / name), key=lambda row: row["lowering_id"]) for name in ("run", "again"))
    assert [row["reward"] for row in after] == [1, 1, None, None]
    for column in ("status", "sample", "messages", "files", "stop_reason", "prompt_tokens", "seconds"):
        assert [row[column] for row in after] == [row[column] for row in before]
    assert compendium.report(tmp_path / "again")["runs"][0]["agent"] == "scripted"


def test_another_question_under_the_same_id_is_refused(cli, tmp_path):
    compendium.run(dataset(tmp_path, ("1 + 1?", 2)), tmp_path / "run", agent="oracle")
    cli("grade", dataset(tmp_path, ("3 + 3?", 6)), tmp_path / "run", "-o", tmp_path / "again").refused(
        "another question"
    )


def test_a_task_that_is_gone_is_counted(tmp_path):
    compendium.run(dataset(tmp_path, ("1 + 1?", 2), ("2 + 2?", 4)), tmp_path / "run", agent="oracle")
    result = compendium.grade(dataset(tmp_path, ("1 + 1?", 2)), tmp_path / "run", tmp_path / "again")
    assert (result["skipped"], result["changes"]["changed"]) == ({"its task is not in the dataset": 1}, 0)


def test_the_run_itself_is_never_replaced(tmp_path):
    compendium.run(dataset(tmp_path, ("1 + 1?", 2)), tmp_path / "run", agent="oracle")
    with pytest.raises(compendium.CompendiumError, match="would be lost"):
        compendium.grade(tmp_path / "data", tmp_path / "run", tmp_path / "run")


def test_an_unfinished_run_says_so(serve, tmp_path):
    data = dataset(tmp_path, ("1 + 1?", 2), ("2 + 2?", 4), ("3 + 3?", 6))
    compendium.run(data, tmp_path / "run", concurrency=1, max_total_tokens=1, **serve(in_turn("2")).launch)
    result = compendium.grade(data, tmp_path / "run", tmp_path / "again")
    assert (result["attempts"], result["skipped"]) == (1, {"the run is unfinished, and has not made the attempt": 2})


@pytest.mark.parametrize(
    ("question", "options", "is_same"),
    [
        ("Name 12 cities. Which is French?", ["Rome", "Oslo", "Paris", "Bern"], True),
        ("Name 12 cities. Which is French?", ["Oslo", "Paris", "Bern"], False),
        ("Name 12 cities. Which is French?", ["Rome", "Oslo", "Paris"], False),
        ("Name 12 cities.", ["Rome", "Oslo", "Paris", "Bern"], False),
        ("2 cities. Which is French?", ["Rome", "Oslo", "Paris", "Bern"], False),
    ],
)
def test_a_part_of_the_question_is_another_question(question, options, is_same, cli, tmp_path):
    def choosing(question, options, gold):
        source = write_lines(tmp_path / "quiz.jsonl", [{"q": question, "o": options, "a": gold}])
        compendium.import_corpus("table", source, tmp_path / "data", prompt="q", answer="a", kind="choice", choices="o")
        return tmp_path / "data"

    data = choosing("Name 12 cities. Which is French?", ["Rome", "Oslo", "Paris", "Bern"], "Oslo")
    compendium.run(data, tmp_path / "run", agent="oracle")
    done = cli("grade", choosing(question, options, "Paris"), tmp_path / "run", "-o", tmp_path / "again")
    assert (done.code, "another question" in done.err) == ((0, False) if is_same else (2, True))


def test_a_doubled_shard_is_refused(cli, tmp_path):
    compendium.run(data := dataset(tmp_path, ("1 + 1?", 2)), run := tmp_path / "run", agent="oracle")
    (run / "results" / "copy.parquet").write_bytes((run / "results" / "part-00000.parquet").read_bytes())
    cli("grade", data, run, "-o", tmp_path / "again").refused("Remove the added file")
