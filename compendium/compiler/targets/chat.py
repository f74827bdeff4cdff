"""Rollout configs: one line of JSON for each lowering, with nothing private in it."""

from typing import Any

import orjson

from compendium.compiler.targets import ExportJob
from compendium.spec.lowering import Lowering
from compendium.spec.task import TaskSpec


def _line(spec: TaskSpec, lowering: Lowering) -> bytes:
    config = lowering._asdict()
    for unused in (name for name in ("later", "variant") if not config[name]):
        del config[unused]
    config["private"] = {"dataset": "dataset", "task_id": spec.id, "digest": config.pop("task_digest")}
    return orjson.dumps(config, option=orjson.OPT_APPEND_NEWLINE)


def write(job: ExportJob) -> dict[str, Any]:
    with (job.folder / "rollouts.jsonl").open("wb") as file:
        file.writelines(job.each(_line))
    return {}
