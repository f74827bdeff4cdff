"""What the audit finds in real corpora."""

from collections import Counter

import compendium
from tests.support.files import table
from tests.support.needs import program, shared


def audited(importer, path, folder):
    compendium.import_corpus(importer, shared(f"corpora/{path}"), folder / "data")
    compendium.audit(folder / "data", folder / "audit", repeats=1)
    return table(folder / "audit", "findings")


def test_gsm8k_has_no_error(tmp_path):
    assert audited("gsm8k", "gsm8k/test.jsonl", tmp_path) == []


def test_no_question_of_mmlu_answers_itself(tmp_path):
    found = Counter((row["kind"], row["severity"]) for row in audited("mmlu", "mmlu", tmp_path))
    assert found == {("near_duplicate", "warning"): 12, ("gold_twice", "warning"): 1}


def test_every_row_of_nemo_that_checks_form_alone_takes_filler(tmp_path):
    program("bwrap")
    for at, families in enumerate(["structured_outputs*", "format_verification*"]):
        compendium.import_corpus("nemo-gym", f"{shared('corpora/nemo-gym')}/{families}/rows.jsonl", tmp_path / "data")
        result = compendium.audit(tmp_path / "data")
        assert {one["kind"]: one["count"] for one in result["findings"]}["filler_passes"] == result["tasks"] == 7 - at
