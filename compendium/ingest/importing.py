"""`compendium import`: a corpus becomes a dataset."""

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import closing
from itertools import islice
from typing import Any, get_args

from compendium.errors import CompendiumError, require_positive
from compendium.grading.registry import RegistryError
from compendium.grading.verifiers import VERIFIERS
from compendium.ingest.cells import slug
from compendium.ingest.choices import GoldForm
from compendium.ingest.engine import Column, Importer
from compendium.ingest.readers import Layout
from compendium.ingest.recipe import Recipe, load_recipe
from compendium.ingest.sources import source_files
from compendium.progress import progress_bar
from compendium.spec.public import AnswerKind
from compendium.spec.task import Rejection
from compendium.store.dataset import DatasetWriter
from compendium.store.location import Location, PathLike
from compendium.store.output import staged

_SPLIT = re.compile(r"(?<![a-z])(train|test|validation|valid|val|dev)(?![a-z])")


def import_corpus(
    importer: PathLike,
    source: PathLike,
    output: PathLike,
    *,
    limit: int | None = None,
    name: str | None = None,
    license: str | None = None,
    prompt: str | None = None,
    answer: str | None = None,
    choices: str | Sequence[str] | None = None,
    kind: AnswerKind | None = None,
    charset: str | None = None,
    sheet: str | None = None,
    decimal: str | None = None,
    gold_form: GoldForm | None = None,
    data: PathLike | None = None,
    progress: bool = False,
) -> dict[str, Any]:
    """Turn each row of `source` into a spec or a rejection, write them to `output`, and return the counts.

    `importer` is a bundled name or a recipe file. `prompt`, `answer` and `choices` name columns. `limit` counts rows
    read. Nothing is written if a file cannot be read or no row is accepted.
    """
    require_positive(limit=limit)
    if decimal not in (None, ".", ",") or gold_form not in (None, *get_args(GoldForm)):
        raise CompendiumError(f"--decimal is . or , and --gold-form is one of {', '.join(get_args(GoldForm))}.")
    importer_name, recipe = load_recipe(importer)
    kind = _kind(importer_name, recipe, kind)
    columns = _columns(importer_name, recipe, kind, {"prompt": prompt, "answer": answer, "choices": choices})
    layout = Layout(
        tuple(need for column in columns.values() for need in column.needs()), recipe.header, charset, sheet
    )
    beside = None if data is None else Location.of(data)
    if beside and (beside.is_file() or not beside.exists()):
        raise CompendiumError(f"--data {beside} is not a folder. Give the folder of the files that the rows refer to.")
    engine = Importer(
        recipe, kind, columns, layout, decimal or recipe.decimal or ("." if recipe.task else None), gold_form, beside
    )

    folder, tally = Location.of(output), _Tally()
    family = name or (importer_name if recipe.dataset else None)
    files: list[dict[str, Any]] = []
    with staged(folder, "dataset") as stage, progress_bar(progress, "rows", limit) as bar:
        writer = DatasetWriter(stage)
        with closing(source_files(source, recipe.file_names)) as found:
            for file in found:
                name = name or recipe.dataset or _name_of(source, file.name, file.stem)
                origin = {
                    "dataset": name,
                    "revision": f"sha256:{file.sha256()}",
                    "file": file.name,
                    "split": split[1] if (split := _SPLIT.search(file.stem.lower())) else None,
                    "license": license or recipe.license,
                    "importer": importer_name,
                    "importer_revision": str(recipe.revision),
                }
                before = tally.rows
                records = engine.records(file, tally.id_prefix(family, file.stem), origin)
                for record in islice(records, limit and limit - before):
                    writer.add(record)
                    tally.add(record)
                    bar.update()
                files.append(origin | {"rows": tally.rows - before})
                tally.notes += file.notes
                if tally.rows == limit:
                    break
        if not writer.specs.rows:
            why = "; ".join(f"{writer.reasons[r]:,} {r} ({example})" for r, example in tally.examples.items())
            raise CompendiumError(
                f"{Location.of(source)}: no row became a task: {why or 'it has no data rows'}. "
                "Check the importer, the columns and --kind."
            )
        manifest = writer.finish(name=name, sources=files)
    return {
        "dataset": str(folder),
        "rows": tally.rows,
        **{key: manifest[key] for key in ("specs", "rejections", "rejections_by_reason")},
        "examples": tally.examples,
        "repeats": tally.repeats,
        "notes": tally.notes,
    }


class _Tally:
    """What an import has met so far."""

    def __init__(self) -> None:
        self.rows = self.repeats = 0
        self.examples: dict[str, str] = {}
        self.notes: list[str] = []
        self._asked: set[int] = set()
        self._prefixes: set[str] = set()

    def add(self, record: Any) -> None:
        self.rows += 1
        if isinstance(record, Rejection):
            self.examples.setdefault(record.reason, f"{record.source.file}, {record.detail}")
            return
        asked = hash((record.steps, record.requirements))
        if asked in self._asked and not self.repeats:
            self.notes.append(f"some tasks repeat an earlier one, the first being {record.id}; all were kept")
        self.repeats += asked in self._asked
        self._asked.add(asked)

    def id_prefix(self, family: str | None, stem: str) -> str:
        """Readable, and another for each file, so that no two tasks share an id."""
        words = stem if not family or slug(stem).startswith(slug(family)) else f"{family}-{stem}"
        base = prefix = slug(words)[-100:].strip("-") or "task"
        number = 1
        while prefix in self._prefixes:
            number += 1
            prefix = f"{base}-{number}"
        self._prefixes.add(prefix)
        return prefix


def _name_of(source: PathLike, first_file: str, first_stem: str) -> str:
    """The file's stem, or the folder's name."""
    place = Location.of(source)
    path = re.split(r"[*?]", place.label if place.fs else place.path)[0].rstrip("/")
    return first_stem if path.endswith(first_file) else os.path.basename(path)


def _kind(importer: str, recipe: Recipe, given: AnswerKind | None) -> AnswerKind:
    if recipe.task:
        if given:
            raise CompendiumError(f"The tasks of the importer {importer!r} name their own kinds. Leave --kind out.")
        return "state"
    kind = given or recipe.kind
    if kind is None:
        raise CompendiumError(f"The importer {importer!r} needs --kind: number, math, choice or text.")
    if recipe.kind and kind != recipe.kind:
        raise CompendiumError(f"The importer {importer!r} makes {recipe.kind} tasks. Leave --kind out.")
    if kind == "choice" and not recipe.choices:
        raise CompendiumError(f"The recipe {importer!r} makes choice tasks, so it needs a `choices` field.")
    if not recipe.verifier:
        try:
            VERIFIERS[kind]
        except RegistryError as error:
            raise CompendiumError(f"--kind {kind}: {error}") from None
    return kind


def _columns(
    importer: str, recipe: Recipe, kind: str, given: Mapping[str, str | Sequence[str] | None]
) -> dict[str, Column]:
    """The recipe's columns, with those that the user named in their place."""
    columns = {
        name: Column((paths,) if isinstance(paths, str) else paths, name in recipe.optional)
        for name, paths in recipe.columns.items()
    }
    for name, value in given.items():
        if value is None:
            continue
        if name not in columns or (name == "choices" and kind != "choice"):
            use = "goes with --kind choice" if name in columns else f"is not an option of the importer {importer!r}"
            raise CompendiumError(f"--{name} {use}. Leave it out.")
        paths = (value.split(",") if name == "choices" else [value]) if isinstance(value, str) else value
        columns[name] = Column(tuple(path.strip() for path in paths), gathered=len(paths) > 1)
    needed = {name for name, column in columns.items() if not column.optional or (name, kind) == ("choices", "choice")}
    unnamed = [name for name, column in columns.items() if name in needed and not column.paths]
    if unnamed:
        raise CompendiumError(
            f"The importer {importer!r} needs {' and '.join(f'--{name} COLUMN' for name in unnamed)}."
        )
    return columns
