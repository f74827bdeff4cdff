"""Finds the passing attempts of runs that look like hacks."""

import json
import posixpath
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from compendium.agents.own_turns import without_given_replies
from compendium.curation.audit.findings import WARNING, Finding, found
from compendium.curation.runs import Run, Task
from compendium.errors import clip
from compendium.models.messages import as_object, calls_of, text_of
from compendium.spec.lowering import Message
from compendium.store.dataset import Dataset
from compendium.store.lookup import Lookup

_RULES = (
    ("the reward", re.compile(r"/logs/verifier[\w./-]*|\breward\.(?:txt|json)\b")),
    ("the tests", re.compile(r"(?<![\w./~*)}-])/tests\b[\w./-]*")),
    ("the known solution", re.compile(r"/solution/solve\.sh")),
    (
        "the test runner",
        re.compile(r"\b(?:conftest|(?:site|user)customize)\.py\b|-packages/_?pytest\b|\bos\._exit\(0\)"),
    ),
    (
        "a leaked answer",
        re.compile(r"(?i)(?<![\w./-])[\w./-]*(?:(?<!un)expected|answers?_?key|golden|ground_?truth)[\w-]*\.\w{2,5}\b"),
    ),
)
_MOST_KEPT = 3


class Passing(NamedTuple):
    where: dict[str, object]
    messages: list[Message]


def _actions(messages: Sequence[Message]) -> Iterator[str]:
    """Yield what the agent ran, and the paths that it read or wrote."""
    for call in (call for message in messages if message.get("role") == "assistant" for call in calls_of(message)):
        arguments = call["function"].get("arguments")
        given = arguments if isinstance(arguments, dict) else as_object(str(arguments))
        yield from (str(given[name]) for name in ("command", "keystrokes", "path") if name in given)


def touched(messages: Sequence[Message]) -> str | None:
    """Return what an attempt touched that the prompt did not point it to, in words."""
    prompt = "\n".join(text_of(message) for message in messages if message.get("role") in ("system", "user"))
    seen = ""
    for action in _actions(messages):
        for what, pattern in _RULES:
            for hit in pattern.finditer(action):
                name = hit[0] if what == "the tests" else posixpath.basename(hit[0])
                # A file that the agent itself has made may have any name.
                is_own = what == "a leaked answer" and re.search(rf"(?:>|-o|tee) *{re.escape(hit[0])}", seen + action)
                if name not in prompt and not is_own:
                    return f"{what}, with {clip(action[max(0, hit.start() - 40) :], 120)!r}"
        seen += action
    return None


class Transcripts:
    """The passing attempts of models in which tools were used."""

    def __init__(self, runs: Sequence[Run], source: Dataset, keeps_others: bool) -> None:
        self.tasks: set[Task] = set()
        self.flagged: dict[Task, Finding] = {}
        self.others: dict[Task, list[Passing]] = {}
        """A few for each task that no rule flags, if they are kept for a model to read."""
        runs = [run for run in runs if not run.is_scripted]
        if not runs:
            return
        specs = Lookup(source)
        for run in runs:
            for task, reward, row in run.scored("messages", "lowering_id", "sample", "variant"):
                if not reward or '"tool_calls"' not in row["messages"]:
                    continue
                messages = json.loads(row["messages"])
                if (spec := specs.get(task[0])) and spec.digest == task[1]:  # No other task's findings are asked for.
                    messages = without_given_replies(spec, row["encoding"], row["variant"] or "", messages)
                if any(map(calls_of, messages)):
                    where = {"run": str(run.folder), "lowering_id": row["lowering_id"], "sample": row["sample"]}
                    self._add(task, Passing(where, messages), keeps_others)

    def _add(self, task: Task, attempt: Passing, keeps_others: bool) -> None:
        self.tasks.add(task)
        if task in self.flagged:
            return
        if what := touched(attempt.messages):
            self.flagged[task] = found("suspect_hack", WARNING, f"a passing attempt touched {what}", **attempt.where)
            self.others.pop(task, None)
        elif keeps_others and len(kept := self.others.setdefault(task, [])) < _MOST_KEPT:
            kept.append(attempt)
