"""The coverage tags that follow from a spec's structure."""

import posixpath
from collections.abc import Iterator

from compendium.compiler.prompts import image_type
from compendium.spec.private import Check
from compendium.spec.public import Step
from compendium.spec.task import TaskSpec

_SHAPES = {"choice": "multiple-choice", "code": "code", "structured": "document", "prose": "free-text"}
_SHAPES |= {"action": "tool-call", "state": "final-state"}
# The standard library's table differs between machines and releases.
_TYPES = {name: f"application/{name}" for name in ("json", "yaml", "toml", "xml", "pdf", "zip", "sql")}
_TYPES |= {name: f"text/{name}" for name in ("csv", "html", "css")}
_TYPES |= {name: f"text/x-{name}" for name in ("c", "go", "java")}
_TYPES |= {"py": "text/x-python", "js": "text/javascript", "sh": "application/x-sh", "md": "text/markdown"}
_TYPES |= {"txt": "text/plain", "yml": "application/yaml", "png": "image/png", "jpg": "image/jpeg"}
_LONG_CHARS = 32_000


def _of_step(step: Step, check: Check) -> Iterator[str]:
    yield f"shape:{_SHAPES.get(step.answer_kind, 'short-answer')}"
    if step.answer_kind == "code" and "sandbox" in check.verifier.requirements()[0]:
        yield "artifact:text/x-python"
    if step.answer_kind == "structured" and check.verifier.kind in ("schema", "structure", "names"):
        yield f"artifact:{_TYPES[check.verifier.settings.get('format', 'json')]}"
    endings = (posixpath.splitext(file.path)[1][1:].lower() for file in step.files)
    yield from (f"context:{_TYPES[ending]}" for ending in endings if ending in _TYPES)
    yield from (f"context:image/{image_type(image)}" for image in step.images)
    yield from {"context:system-prompt" if turn.role == "system" else "context:conversation" for turn in step.messages}
    if len(step.instructions) + sum(len(turn.content) for turn in step.messages) > _LONG_CHARS:
        yield "context:long"


def structural_tags(spec: TaskSpec) -> set[str]:
    needs, has = spec.requirements, set(spec.requirements.capabilities)
    is_graded = any(step.answer_kind == "state" for step in spec.steps)
    applies = {
        "shape:multi-step": len(spec.steps) > 1,
        "interaction:tools": any(tools.served_by != "browser" for tools in needs.tools),
        "interaction:shell": has & {"shell", "process"},
        "interaction:files": "filesystem" in has and not has & {"shell", "process"},
        "interaction:browser": "browser" in has,
        "interaction:user": needs.user,
        "state:tools": is_graded and needs.tools,
        "state:workspace": is_graded and (has & {"filesystem", "shell", "process"} or not needs.tools),
    }
    found = {tag for pair in zip(spec.steps, spec.private.checks, strict=True) for tag in _of_step(*pair)}
    return found | {tag for tag, is_so in applies.items() if is_so}
