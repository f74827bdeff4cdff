"""Rollout configs: one line of JSON for each lowering, with nothing private in it."""

from typing import Any

import orjson

from compendium.compiler.targets import ExportJob


def write(job: ExportJob) -> dict[str, Any]:
    with (job.folder / "rollouts.jsonl").open("wb") as file:
        for spec, lowering in job.lowerings(None):
            config = lowering._asdict()
            for unused in (name for name in ("later", "variant") if not config[name]):
                del config[unused]
            config["private"] = {"dataset": "dataset", "task_id": spec.id, "digest": config.pop("task_digest")}
            file.write(orjson.dumps(config, option=orjson.OPT_APPEND_NEWLINE))
    return {}
