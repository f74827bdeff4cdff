"""Grades inside an exported Harbor task: `python3 grader.zip GRADER.json ANSWER_FILE LOG_DIR`."""

from __future__ import annotations

import json
import os
import stat
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

from compendium.grading.context import Fault, Services
from compendium.grading.grader import Grader
from compendium.grading.reply import ANSWER_FILE, MAX_REPLY_CHARS, Reply
from compendium.grading.verdict import Status, Verdict, infra_error

JUDGE_VARIABLES = "JUDGE_BASE_URL", "JUDGE_MODEL", "JUDGE_API_KEY"
IN_CONTAINER = "COMPENDIUM_IN_CONTAINER"
"""Set by the task's configuration. Without it no code is run, as there may be no container around it."""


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


def _judge(messages: list[dict[str, str]], read: Callable[[str], object]) -> Mapping[str, Any]:
    from urllib.request import Request, urlopen

    url, model, key = (os.environ.get(name, "") for name in JUDGE_VARIABLES)
    if not url or not model:
        raise Fault("no_judge", f"this task needs a judge: set {' and '.join(JUDGE_VARIABLES[:2])}")
    body = json.dumps({"model": model, "messages": messages}).encode()
    request = Request(f"{url.rstrip('/')}/chat/completions", body, {"Content-Type": "application/json"})
    if key:
        request.add_unredirected_header("Authorization", f"Bearer {key}")
    for wait in (0, 1, 4):
        time.sleep(wait)
        try:
            with urlopen(request, timeout=180) as response:
                reply = json.load(response)["choices"][0]["message"]["content"]
            read(reply)
            return {"model": model, "messages": messages, "reply": reply}
        except Exception as error:
            problem = f"{type(error).__name__} {getattr(error, 'code', '')}"  # Its text may quote the key.
    raise Fault("judge_failed", problem)


@contextmanager
def _services(needs: list[str], *private: Path) -> Iterator[Services]:
    if "sandbox" not in needs or not os.environ.get(IN_CONTAINER):
        yield Services(None, _judge)
        return
    from compendium.grading.execution import Executor
    from compendium.grading.processes import ChildSandbox

    # Programs run as other users, who must reach neither the tests nor the reward.
    with ExitStack() as stack:
        for folder in private:
            folder.mkdir(parents=True, exist_ok=True)
            stack.callback(folder.chmod, stat.S_IMODE(folder.stat().st_mode))
            folder.chmod(0o700)
        yield Services(stack.enter_context(closing(Executor(ChildSandbox()))), _judge)


def main() -> None:
    stored, answer, logs = map(Path, sys.argv[1:])
    about: dict[str, str] = {}
    try:
        task = json.loads(stored.read_bytes())
        about = task["about"]
        with _services(task["needs"], stored.parent, logs) as services:
            verdict = Grader(**task["grader"]).grade(read_reply(answer), services)
    except Exception as error:
        verdict = infra_error("verifier_crashed", repr(error))
    record(verdict, about, logs)
    print(verdict.status, verdict.reward, verdict.reason, ascii(verdict.detail))
