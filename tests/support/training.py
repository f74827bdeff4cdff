"""Exports for trainers, and what their hooks are given."""

import importlib.util
import json

import compendium
from tests.support.examples import import_example
from tests.support.files import table


def mixed(folder, *examples):
    """Numbers, choices, math and instructions in one dataset."""
    examples = examples or ("table/number.csv", "table/choice.csv", "table/math.csv")
    parts = [import_example(example, folder / f"part-{at}")["dataset"] for at, example in enumerate(examples)]
    compendium.mix(*parts, output=folder / "mixed")
    return folder / "mixed"


def export(dataset, target, **options):
    """Its rows and its hook."""
    folder = dataset.with_name(f"{dataset.name}-{target}")
    result = compendium.lower(dataset, folder, target=target, **options)
    spec = importlib.util.spec_from_file_location("hook", folder / result["hook"])
    spec.loader.exec_module(hook := importlib.util.module_from_spec(spec))
    return table(folder, "prompts.parquet"), hook


def replies(dataset, key):
    """A right, a wrong and a malformed one, for a boxed, json or xml lowering."""
    task_id, encoding = key.partition("@")[0].rsplit(".", 1)
    right = next(spec for spec in compendium.read_specs(dataset) if spec.id == task_id).private.checks[0].oracle
    wrong = ("B" if right == "A" else "A") if right in "ABCDE" else "987654"
    wraps = {"boxed": "\\boxed{{{}}}".format, "xml": "<answer>{}</answer>".format}
    wrap = wraps.get(encoding, lambda answer: json.dumps({"answer": answer}))
    return [wrap(right), wrap(wrong), "I cannot say."]
