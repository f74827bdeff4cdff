"""Our verdicts beside the labels that came with a corpus."""

from collections import Counter

import compendium
from tests.support.files import table, write_lines
from tests.support.needs import shared_lines


def disagreements(dataset, corpus, encoding, scratch, response=lambda label: label["response"]):
    """How many labels were compared, and (row, source, their verdict) for each that differs from ours."""
    labels = shared_lines(f"corpora/{corpus}/verdicts.jsonl")
    labels = [label for label in labels if not label.get("disputed") and not label.get("unstable")]
    lines = [{"source_row": label["row"], "response": response(label)} for label in labels]
    compendium.grade(dataset, write_lines(scratch / "responses.jsonl", lines), scratch / "run", encoding=encoding)
    ours = {(row["source_row"], row["sample"]): row for row in table(scratch / "run")}
    assert {row["status"] for row in ours.values()} <= {"graded", "extraction_error"}
    seen, differing = Counter(), []
    for label in labels:
        row = ours.get((label["row"], seen[label["row"]]))
        seen[label["row"]] += 1
        if row and (row["reward"] == 1) != label["correct"]:
            differing.append((label["row"], label["source"], label["correct"]))
    return len(ours), differing
