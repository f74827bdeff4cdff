"""Grades inside an exported Harbor task: `python3 grader.zip GRADER.json ANSWER_FILE LOG_DIR`."""

from __future__ import annotations

import json
import os
import stat
import sys
from pathlib import Path

from compendium.grading.grader import Grader
from compendium.grading.reply import ANSWER_FILE, MAX_REPLY_CHARS, Reply
from compendium.grading.verdict import Status, Verdict, infra_error


def read_reply(path: Path) -> Reply:
    """Harbor has no final message, so the one file is both the reply and the answer file."""
    # A link could point at the gold beside this program, and a pipe would hang it.
    if not os.path.lexists(path) or not stat.S_ISREG(path.lstat().st_mode):
        return Reply()
    with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        text = file.read(MAX_REPLY_CHARS + 1)
    return Reply(text, {ANSWER_FILE: text})


def record(verdict: Verdict, about: dict[str, str], logs: Path) -> None:
    logs.mkdir(parents=True, exist_ok=True)
    for stale in ("reward.txt", "reward.json"):
        (logs / stale).unlink(missing_ok=True)
    (logs / "verdict.json").write_text(json.dumps(about | verdict.to_json(), indent=2) + "\n", encoding="utf-8")
    # Harbor leaves a trial with no reward out of its mean: right for a fault, wrong for a missing answer.
    if verdict.status in (Status.GRADED, Status.EXTRACTION_ERROR):
        (logs / "reward.txt").write_text(f"{verdict.reward or 0.0}\n", encoding="utf-8")


def main() -> None:
    stored, answer, logs = map(Path, sys.argv[1:])
    about: dict[str, str] = {}
    try:
        task = json.loads(stored.read_bytes())
        about = task["about"]
        verdict = Grader(**task["grader"]).grade(read_reply(answer))
    except Exception as error:
        verdict = infra_error("verifier_crashed", repr(error))
    record(verdict, about, logs)
    print(verdict.status, verdict.reward, verdict.reason, ascii(verdict.detail))
