"""`compendium import`: a corpus becomes a dataset."""

import json
import os
import re
import tempfile
from collections.abc import Generator, Mapping, Sequence
from contextlib import closing, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

from compendium.errors import CompendiumError, clip, require_positive
from compendium.grading.registry import RegistryError
from compendium.grading.verifiers import VERIFIERS
from compendium.ingest.cells import slug
from compendium.ingest.choices import GoldForm
from compendium.ingest.converting import Made, converted
from compendium.ingest.engine import Column, Converter, Importer
from compendium.ingest.hub import Corpus, is_on_hub
from compendium.ingest.leniency import checked_flags, flag_of, taken_in, takers_of
from compendium.ingest.provenance import Provenance
from compendium.ingest.readers import Layout
from compendium.ingest.recipe import Recipe, functions_of_recipe, load_recipe
from compendium.ingest.recognition import AUTO, LIKELY_FILES, SAVED_RECIPE, adapted, choose, refuse_if_mostly_rejected
from compendium.ingest.sources import SourceFile, source_files
from compendium.progress import progress_bar
from compendium.spec.private import Private
from compendium.spec.public import AnswerKind
from compendium.store.dataset import DatasetWriter, Stored
from compendium.store.location import Location, PathLike, without_secrets
from compendium.store.output import staged
from compendium.summaries import ImportSummary
from compendium.workers import EngineName

DEFERRED = "unsupported_environment"
"""The reason of a row that would be a task, given what it names as missing."""
_PREVIEWED = 3


def prepared(
    importer: PathLike,
    named: Mapping[str, Any] | None = None,
    options: Mapping[str, str] | None = None,
    kind: AnswerKind | None = None,
    charset: str | None = None,
    sheet: str | None = None,
    decimal: str | None = None,
    gold_form: GoldForm | None = None,
    data: PathLike | None = None,
    leniency: Mapping[str, Any] | None = None,
) -> tuple[str, Importer]:
    """The importer's name, and its recipe with what the user added. `named` has the columns that they named."""
    if decimal not in (None, ".", ",") or gold_form not in (None, *get_args(GoldForm)):
        raise CompendiumError(f"--decimal is . or , and --gold-form is one of {', '.join(get_args(GoldForm))}.")
    name, recipe = load_recipe(importer)
    for option in sorted((options or {}).keys() - recipe.options.keys()):
        raise CompendiumError(
            f"The importer {name!r} has no option {option!r}. It has: {', '.join(recipe.options) or 'none'}."
        )
    kind = _kind(name, recipe, kind)
    leniency = recipe.leniency() | dict(leniency or {})
    for setting in leniency:
        if recipe.refuses(setting, kind):
            raise _not_taken(setting, name)
    columns = _columns(name, recipe, kind, named or {})
    needs = tuple(need for column in columns.values() for need in column.needs())
    beside = None if data is None else Location.of(data)
    if beside and (beside.is_file() or not beside.exists()):
        raise CompendiumError(f"--data {beside} is not a folder. Give the folder of the files that the rows refer to.")
    layout, decimal = Layout(needs, recipe.header, charset, sheet), decimal or recipe.decimal
    decimal, gold_form = decimal or ("." if recipe.task else None), gold_form or recipe.gold_form
    given = {**recipe.options, **(options or {})}
    functions = functions_of_recipe(importer, recipe)
    return name, Importer(recipe, kind, columns, layout, decimal, gold_form, beside, given, leniency, functions)


def _not_taken(setting: str, importer: str) -> CompendiumError:
    return CompendiumError(
        f"{flag_of(setting)} goes with {takers_of(setting)} answers that are graded by rules, "
        f"and the importer {importer!r} makes none here. Leave it out."
    )


def files_of(source: PathLike | Corpus, wanted: str | None) -> Generator[SourceFile, None, None]:
    yield from source.files(wanted) if isinstance(source, Corpus) else source_files(source, wanted)


def import_corpus(
    importer: PathLike,
    source: PathLike,
    output: PathLike | None = None,
    *,
    limit: int | None = None,
    name: str | None = None,
    license: str | None = None,
    prompt: str | Sequence[str] | None = None,
    answer: str | None = None,
    choices: str | Sequence[str] | None = None,
    kind: AnswerKind | None = None,
    tolerance: float | None = None,
    relative_tolerance: float | None = None,
    judge: bool = False,
    charset: str | None = None,
    sheet: str | None = None,
    decimal: str | None = None,
    gold_form: GoldForm | None = None,
    data: PathLike | None = None,
    config: str | None = None,
    split: str | None = None,
    revision: str | None = None,
    options: Mapping[str, str] | None = None,
    preview: bool = False,
    engine: EngineName = "local",
    progress: bool = False,
) -> ImportSummary:
    """Turn each row of `source` into a spec or a rejection, write them to `output`, and return the counts.

    `importer` is a bundled name, a recipe file or `auto`. `prompt`, `answer` and `choices` name columns. `limit` counts
    rows read. Nothing is written if a file cannot be read or no row is accepted. `preview` writes nothing, and returns
    the first records.

    A `number` or `math` answer may be off by the larger of `tolerance` and `relative_tolerance` times its gold. With
    `judge`, a short answer that the rules cannot settle goes to the judge that is named at launch.
    """
    require_positive(limit=limit)
    flags = checked_flags({"tolerance": tolerance, "relative_tolerance": relative_tolerance, "judge": judge or None})
    if output is None and not preview:
        raise CompendiumError("Give -o DATASET, or --preview.")
    if (config or split or revision) and not is_on_hub(source):
        raise CompendiumError("--config, --split and --revision are for hf://OWNER/NAME. Name the files instead.")
    corpus = Corpus.find(os.fspath(source), config, split, revision) if is_on_hub(source) else None
    label, tally = without_secrets(os.fspath(source)), _Tally()
    known = guess = None
    if importer == AUTO:
        with closing(files_of(corpus or source, LIKELY_FILES)) as found:
            known, guess, notes, measured = choose(found, Layout((), (), charset, sheet), label)
        importer = known or AUTO
        flags = measured | flags
        tally.notes += notes
    named = {"prompt": prompt, "answer": answer, "choices": choices}
    with tempfile.TemporaryDirectory(prefix="compendium-") if guess else nullcontext("") as scratch:
        if guess:
            (importer := Path(scratch, f"{AUTO}.yaml")).write_text(guess, encoding="utf-8")
        given = named, options, kind, charset, sheet, decimal, gold_form, data, flags
        importer_name, reader = prepared(importer, *given)
    if known:
        reader = replace(reader, recipe=adapted(known, reader.recipe))
    recipe, limit = reader.recipe, limit or (_PREVIEWED if preview else None)
    is_for_one_corpus = recipe.dataset or recipe.corpus
    family = name or (corpus.repo.partition("/")[2] if corpus else importer_name if is_for_one_corpus else None)
    provenance = Provenance(importer_name, recipe, corpus, name, license)
    files: list[dict[str, Any]] = []

    own_name = ""
    unused = set(flags)  # Where rows name their own kinds, only they show whether a flag has a use.

    def records() -> Generator[Stored, None, None]:
        nonlocal own_name
        names: set[str] = set()
        with closing(files_of(corpus or source, recipe.file_names)) as found:
            for file in found:
                own_name = own_name or (corpus.repo if corpus else _name_of(source, file.name, file.stem))
                origin, before = provenance.origin(file, own_name), tally.rows
                offset = sum(one["rows"] for one in files if one["split"] == origin["split"]) if corpus else None
                stem = file.stem.removesuffix("task.toml").rstrip("/") or origin["dataset"]
                convert = Converter(
                    provenance.with_known_tags(reader, origin), file, tally.id_prefix(family, stem), origin
                )
                with closing(converted(convert, limit and limit - before, names, engine)) as made:
                    for one in made:
                        tally.add(one)
                        if unused and not one.record.is_rejection:
                            unused.difference_update(taken_in(_private_of(one.record)))
                        yield one.record
                files.append(origin | {"rows": tally.rows - before} | ({"offset": offset} if corpus else {}))
                tally.notes += file.notes
                if tally.rows == limit:
                    return

    if preview or output is None:
        return {"preview": list(map(_previewed, records())), "notes": tally.notes}
    folder = Location.of(output)
    with (
        staged(folder, "dataset", inputs=[source, data]) as stage,
        progress_bar(progress, "rows", limit) as bar,
    ):
        writer = DatasetWriter(stage)
        with closing(records()) as made:
            for record in made:
                writer.add(record)
                bar.update()
        why = "; ".join(f"{writer.reasons[r]:,} {r} ({example})" for r, example in tally.examples.items())
        if guess:
            refuse_if_mostly_rejected(guess, label, tally.rows, writer.specs.rows, why)
            (stage / SAVED_RECIPE).write(guess.encode())
            tally.notes += [f"its first task is {tally.first}", f"its recipe is {folder / SAVED_RECIPE}"]
        if not writer.specs.rows:
            hint = (
                "Give what it needs." if DEFERRED in tally.examples else "Check the importer, the columns and --kind."
            )
            raise CompendiumError(f"{label}: no row became a task: {why or 'it has no data rows'}. {hint}")
        if unused:
            raise _not_taken(min(unused), importer_name)
        datasets = {one["dataset"] for one in files}
        manifest = writer.finish(name=datasets.pop() if len(datasets) == 1 else own_name, sources=files)
    return {
        "dataset": str(folder),
        "rows": tally.rows,
        "specs": manifest["specs"],
        "rejections": manifest["rejections"],
        "rejections_by_reason": manifest["rejections_by_reason"],
        "examples": tally.examples,
        "repeats": tally.repeats,
        "notes": tally.notes,
    }


def _private_of(record: Stored) -> Private:
    return Private.model_validate_json(record.private)


def _in_words(record: Stored) -> str:
    asked = json.loads(record.line)["steps"][0]["instructions"]
    return f"{clip(asked, 300)!r}, with the gold {clip(_private_of(record).checks[0].oracle, 100)!r}"


def _previewed(record: Stored) -> dict[str, Any]:
    row = {name: value for name, value in json.loads(record.line).items() if name != "source_row"}
    return row if record.is_rejection else row | {"private": _private_of(record).model_dump(mode="json")}


class _Tally:
    """What an import has met so far."""

    def __init__(self) -> None:
        self.rows = self.repeats = 0
        self.examples: dict[str, str] = {}
        self.notes: list[str] = []
        self.first = ""
        """The first task, in words."""
        self._asked: set[int] = set()
        self._prefixes: set[str] = set()

    def add(self, made: Made) -> None:
        self.rows += 1
        record, asked = made
        if record.is_rejection:
            self.examples.setdefault(record.name, record.about)
            return
        self.first = self.first or _in_words(record)
        if asked in self._asked and not self.repeats:
            self.notes.append(f"some tasks repeat an earlier one, the first being {record.name}; all were kept")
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
    if first_file == "task.toml":
        return os.path.basename(path.removesuffix("/task.toml"))
    return first_stem if path.endswith(first_file) else os.path.basename(path)


def _kind(importer: str, recipe: Recipe, given: AnswerKind | None) -> AnswerKind:
    if recipe.task:
        if given:
            raise CompendiumError(f"The tasks of the importer {importer!r} name their own kinds. Leave --kind out.")
        return "state"
    if recipe.row_kind:
        if given:
            raise CompendiumError(f"The recipe {importer!r} gives each row its own kind. Leave --kind out.")
        return "text"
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
        if name == "prompt" and isinstance(value, str) and re.fullmatch(r"[^,\s]+(?:,[^,\s]+)+", value):
            paths = value.split(",")  # A header with a comma has a space after it.
        columns[name] = Column(tuple(path.strip() for path in paths), gathered=len(paths) > 1)
    needed = {name for name, column in columns.items() if not column.optional or (name, kind) == ("choices", "choice")}
    unnamed = [name for name, column in columns.items() if name in needed and not column.paths]
    if unnamed:
        raise CompendiumError(
            f"The importer {importer!r} needs {' and '.join(f'--{name} COLUMN' for name in unnamed)}."
        )
    return columns
