"""What a release promises: its programs keep working, and what it stored keeps opening.

`surface.txt` only grows: COMPENDIUM_REWRITE=1 adds what is new. A numbered folder was written with that
`format_version`, and is never written again.
"""

import ast
import dataclasses
import inspect
import json
import os
import shutil
from enum import Enum
from pathlib import Path

import pytest

import compendium
from compendium import harbor
from compendium.cli import _parser
from compendium.grading.sandbox import Job
from compendium.store.manifest import FORMAT_VERSION
from tests.support.files import table
from tests.support.needs import ROOT

HERE = Path(__file__).parent
ADAPTERS = [f"training/{name}" for name in ("verl", "verl_loop", "trl", "skyrl", "skyrl_env", "verifiers")]


def parameters(name, function):
    yield name
    for at, one in enumerate(inspect.signature(function).parameters.values()):
        place = f" at {at}" * (one.kind is one.POSITIONAL_OR_KEYWORD)
        default = f" = {one.default!r}" if isinstance(one.default, str | int | float | tuple | None) else ""
        yield f"{name}({'*' * (one.kind is one.VAR_POSITIONAL)}{one.name}{place}{default})"


def members(name, kind):
    if issubclass(kind, Enum):
        return [f"{name}.{one.name} = {one.value}" for one in kind]
    if name in ("Context", "ExportJob"):  # Plug-ins are handed these, and never make one.
        given = {
            "Context": ["question", "oracle", "files", "block"],
            "ExportJob": ["folder", "name", "lowerings", "each"],
        }
        assert all(
            hasattr(kind, one) or one in {field.name for field in dataclasses.fields(kind)} for one in given[name]
        )
        return [f"{name}.{one}" for one in given[name]]
    if hasattr(kind, "model_fields"):
        return [f"{name}.{field}" for field in kind.model_fields]
    methods = (pair for pair in vars(kind).items() if inspect.isfunction(pair[1]) and not pair[0].startswith("_"))
    own = [line for method, function in methods for line in parameters(f"{name}.{method}", function)]
    return [name] if issubclass(kind, Exception) else [*parameters(name, kind), *own]


def surface():
    for name in compendium.__all__:
        found = getattr(compendium, name)
        yield from members(name, found) if inspect.isclass(found) else parameters(name, found)
    handed = Job(())
    yield from (
        f"a sandbox's job.{name}" for name in ("source", "environment", "network", "libraries") if hasattr(handed, name)
    )
    yield from (f"harbor.{name}" for name in harbor.__all__)
    for module in ADAPTERS:  # They import their trainers, so they are only read.
        statements = ast.parse((ROOT / "compendium" / f"{module}.py").read_text()).body
        (names,) = (
            one.value
            for one in statements
            if isinstance(one, ast.Assign) and getattr(one.targets[0], "id", "") == "__all__"
        )
        yield from (f"{module.replace('/', '.')}.{name}" for name in ast.literal_eval(names))
    for command, parser in _parser()._actions[-1].choices.items():
        flags = (flag for action in parser._actions for flag in action.option_strings if flag not in ("-h", "--help"))
        yield from (f"compendium {command} {flag}" for flag in flags)


def test_the_public_surface_loses_nothing_and_grows_only_on_purpose():
    now, promised = set(surface()), set((HERE / "surface.txt").read_text().splitlines())
    assert promised - now == set()
    if os.environ.get("COMPENDIUM_REWRITE"):
        promised = now
        (HERE / "surface.txt").write_text("".join(f"{line}\n" for line in sorted(now)))
    assert now - promised == set()


@pytest.fixture(params=range(1, FORMAT_VERSION + 1))
def stored(request, tmp_path):
    return shutil.copytree(HERE / str(request.param), tmp_path / "stored")


def test_a_stored_dataset_opens_whole_with_the_same_digests(stored, tmp_path):
    rows, specs = table(stored / "dataset", "specs"), list(compendium.read_specs(stored / "dataset"))
    assert [(spec.id, spec.digest) for spec in specs] == [(row["id"], row["digest"]) for row in rows]
    assert [json.loads(row["private"]) for row in rows] == [
        spec.private.model_dump(mode="json", exclude_defaults=True) for spec in specs
    ]
    assert max(len(file.read()) for spec in specs for file in spec.files()) > 16 << 10
    assert compendium.lower(stored / "dataset", tmp_path / "export", target="harbor")["lowerings"] == len(specs) == 8


def test_a_stored_run_is_reported_and_graded_again_with_no_change(stored, tmp_path):
    (run,) = compendium.report(stored / "run")["runs"]
    assert (run["attempts"], run["score"]) == (len(table(stored / "run")), 1)
    assert compendium.grade(stored / "dataset", stored / "run", tmp_path / "again")["changes"]["changed"] == 0


def test_a_stored_run_that_was_killed_resumes(stored):
    result = compendium.run(stored / "dataset", stored / "killed", agent="oracle", encoding="plain,boxed,state")
    assert (result["resumed"], result["score"]) == (3, 1)
    assert [row["lowering_id"] for row in table(stored / "killed")] == [
        row["lowering_id"] for row in table(stored / "run")
    ]


@pytest.mark.parametrize("name", ["run", "killed"])
def test_a_stored_run_grows(stored, name):
    before = table(stored / "run")
    result = compendium.run(stored / "dataset", stored / name, agent="oracle", encoding="plain,boxed,state", samples=2)
    assert (result["resumed"], result["score"]) == (len(before) if name == "run" else 3, 1)
    assert [(row["lowering_id"], row["sample"]) for row in table(stored / name)] == [
        (row["lowering_id"], sample) for row in before for sample in (0, 1)
    ]


@pytest.mark.parametrize(("folder", "command"), [("dataset", "show"), ("run", "report")])
def test_a_newer_format_is_refused(stored, cli, folder, command):
    manifest = stored / folder / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format_version": FORMAT_VERSION + 1}))
    cli(command, stored / folder).refused(f"format_version {FORMAT_VERSION + 1}", "Upgrade Compendium")


def test_a_stored_export_runs_without_its_dataset(stored, tmp_path):
    shutil.rmtree(stored / "dataset")
    assert compendium.run(stored / "export", tmp_path / "run", agent="oracle")["score"] == 1
    now, before = (
        [(row["lowering_id"], row["task_digest"]) for row in table(run)] for run in (tmp_path / "run", stored / "run")
    )
    assert now == before
