"""A whole export: the tasks, their index, a registry file and job configs."""

import os
import re
from typing import Any

import orjson
import yaml

from compendium.compiler.bindings import WITH_SHELL
from compendium.compiler.lowering import oracle_reply
from compendium.compiler.targets import ExportJob
from compendium.compiler.targets.harbor.containers import DEFAULT_IMAGE
from compendium.compiler.targets.harbor.jobs import Jobs
from compendium.compiler.targets.harbor.shape import has_image
from compendium.compiler.targets.harbor.task import TaskWriter
from compendium.grading.bundle import grader_version
from compendium.grading.encodings import TOOL_CALL
from compendium.grading.encodings.source import SOURCE
from compendium.spec.task import TaskSpec

INDEX, VERSION = "tasks.jsonl", "1.0"


def not_by_default(spec: TaskSpec, encoding: str) -> str | None:
    """Native calls need a sidecar, and an agent that speaks MCP."""
    return "native tool calls have to be asked for" if encoding == TOOL_CALL else None


def _is_solved(spec: TaskSpec, encoding: str) -> bool:
    if encoding == SOURCE:
        return all(oracle_reply(spec, encoding, step) is not None for step in range(len(spec.steps)))
    return all(check.oracle is not None for check in spec.private.checks)


def write(job: ExportJob) -> dict[str, Any]:
    image, root, jobs = job.base_image or DEFAULT_IMAGE, str(job.folder / "tasks"), Jobs()
    writer, name = TaskWriter(job.compiler, image), re.sub(r"[^A-Za-z0-9.-]+", "-", job.name)
    os.mkdir(root)
    with (job.folder / INDEX).open("wb") as index, (job.folder / "registry.json").open("wb") as registry:
        about = {"name": name, "version": VERSION, "description": f"{job.name}, lowered by Compendium"}
        registry.write(b'[%s,"tasks":[' % orjson.dumps(about)[:-1])
        for spec, lowering in job.lowerings(None if job.compiler.encodings else not_by_default):
            reasons = writer.write(f"{root}/{lowering.id}", spec, lowering)
            path, is_solved = f"tasks/{lowering.id}", _is_solved(spec, lowering.encoding)
            line = {"path": path, "lowering_id": lowering.id, "task_id": spec.id, "digest": lowering.task_digest}
            line |= {"encoding": lowering.encoding, "binding": lowering.binding}
            rest = {"tags": lowering.tags, "has_solution": is_solved, "needs_plugins": reasons}
            index.write(orjson.dumps(line | rest, option=orjson.OPT_APPEND_NEWLINE))
            registry.write((b",\n" if jobs.count else b"\n") + orjson.dumps({"name": lowering.id, "path": path}))
            jobs.add(lowering.id, not reasons, is_solved, has_image(spec), lowering.binding in WITH_SHELL)
        registry.write(b"\n]}]\n")
    (job.folder / "configs").mkdir()
    for label, config in jobs.configs():
        (job.folder / "configs" / f"{label}.yaml").write_text(yaml.safe_dump(config, sort_keys=False))
    stored = {"base_image": image, "grader_version": grader_version(), "index": INDEX, "registry": f"{name}@{VERSION}"}
    return stored | {"need_plugins": len(jobs.beyond_stock)}
