"""The prompt that has a model label a task, and the check of what it says."""

import json
import re
from functools import cache
from typing import Any

from compendium.errors import clip
from compendium.grading.reply import visible
from compendium.resources import resource
from compendium.spec.public import PublicTask
from compendium.spec.tags import COVERAGE, DIFFICULTIES, spec_tags

_MOST_TAGS, _MOST_IN_NAMESPACE, _LONGEST_TAG, _SHOWN_CHARS = 10, 3, 80, 12_000


@cache
def _instructions() -> str:
    return (resource("lowerings") / "tagging.txt").read_text(encoding="utf-8")


def _cut(text: str) -> str:
    half = _SHOWN_CHARS // 2
    return text if len(text) <= _SHOWN_CHARS else f"{text[:half]}\n[…]\n{text[-half:]}"


def prompt_for(task: PublicTask) -> str:
    steps = []
    for step in task.steps:
        shown = {
            "earlier": _cut("\n".join(f"[{turn.role}] {turn.content}" for turn in step.messages)),
            "instructions": _cut(step.instructions),
            "choices": step.choices,
            "functions": [function.name for function in step.functions],
            "files": [file.path for file in (*step.files, *step.images)][:50],
            "answer_kind": step.answer_kind,
        }
        steps.append({name: value for name, value in shown.items() if value})
    needs = task.requirements
    has = [*needs.capabilities, *(f"tools: {tools.name}" for tools in needs.tools), *["a user"] * needs.user]
    return _instructions() + json.dumps({"steps": steps} | ({"has": has} if has else {}), ensure_ascii=False, indent=1)


def checked_labels(tags: Any) -> tuple[str, ...]:
    """Raises `ValueError`."""
    if not isinstance(tags, list) or not all(isinstance(tag, str) for tag in tags):
        raise ValueError("tags must be a list of texts")
    found = spec_tags(tag.strip().lower() for tag in tags)
    namespaces = [tag.partition(":")[0] for tag in found]
    for tag, namespace in zip(found, namespaces, strict=True):
        if namespace not in COVERAGE or len(tag) > _LONGEST_TAG:
            raise ValueError(f"{clip(tag)!r} is not a short tag in one of: {', '.join(COVERAGE)}")
        if namespace == "difficulty" and (tag.partition(":")[2] not in DIFFICULTIES or namespaces.count(namespace) > 1):
            raise ValueError(f"a task has at most one difficulty, of: {', '.join(DIFFICULTIES)}")
    if not 0 < len(found) <= _MOST_TAGS or max(map(namespaces.count, namespaces)) > _MOST_IN_NAMESPACE:
        raise ValueError(f"a task has 1 to {_MOST_TAGS} tags, and at most {_MOST_IN_NAMESPACE} in a namespace")
    return found


def read_labels(reply: str) -> tuple[str, ...]:
    """Raises `ValueError`."""
    if not (lists := re.findall(r'"tags"\s*:\s*(\[[^\[\]]*\])', visible(reply))):
        raise ValueError('the reply has no {"tags": […]}')
    return checked_labels(json.loads(lists[-1]))
