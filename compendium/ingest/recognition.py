"""`import auto`: picks the bundled importer that reads a layout, or guesses a recipe. It claims no corpus."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from compendium.errors import CompendiumError
from compendium.ingest.cells import column_key, slug
from compendium.ingest.expressions import evaluate
from compendium.ingest.guessing.columns import columns_of
from compendium.ingest.guessing.golds import golds_in
from compendium.ingest.guessing.guess import guessed, no_answer_rule
from compendium.ingest.guessing.measures import MEASURED_TOLERANCE, is_measured
from compendium.ingest.guessing.proposal import Guess
from compendium.ingest.readers import Layout, Row, read_rows
from compendium.ingest.readers.json_rows import held_rows
from compendium.ingest.readers.rows import first_rows, row_of
from compendium.ingest.recipe import Recipe, Rule, load_recipe
from compendium.ingest.sources import SourceFile
from compendium.resources import bundled_importers
from compendium.store.location import Location

AUTO = "auto"
LIKELY_FILES = r"(?i)(?<!\.recipe)\.(?:jsonl?|ndjson|[ct]sv|tab|xls[xm]|parquet|pq|ya?ml)\b|\.zip$|(^|/)task\.toml$"
_FILES, _ROWS, _ROWS_RECOGNISED = 30, 300, 50
_FEWEST_ACCEPTED = 0.8
_SHORT_ANSWERS = ("gsm8k", "math", "mmlu")
"""The bundled importers that read only a question, by names that many other corpora have too."""
SAVED_RECIPE = "recipe.yaml"


class Sample(NamedTuple):
    file: SourceFile
    rows: list[Row]


class Choice(NamedTuple):
    importer: str | None
    """The bundled importer that knows the layout."""
    recipe: str | None
    """Or else the text of the recipe that was guessed."""
    notes: list[str]
    leniency: dict[str, Any]


def adapted(importer: str, recipe: Recipe) -> Recipe:
    """Return a bundled recipe as `auto` uses it on any corpus: with no format words, and no placeholder for a gold."""
    if importer not in _SHORT_ANSWERS:
        return recipe
    rules = [Rule.model_validate(no_answer_rule(recipe.answer or ""))] if importer == "math" else []
    return recipe.model_copy(update={"strip_format": True, "reject": (*recipe.reject, *rules)})


def _columns(sample: Sample) -> set[str]:
    return {name for row in sample.rows for name in row.data}


def _has_more_to_ask(importer: str, sample: Sample) -> bool:
    """Return whether the rows have a passage or options that the importer would leave out."""
    if importer not in _SHORT_ANSWERS:
        return False
    rows = [row.data for row in sample.rows]
    if importer == "mmlu" and "question" not in map(column_key, rows[0]):  # A table with no header has no more.
        return False
    has_options = importer != "mmlu" and any(column.is_called("options") for column in columns_of(rows))
    return has_options or "context_1" in guessed(rows).recipe["columns"]


def _is_read_alike(other: Sample, first: Sample, guess: Guess) -> bool:
    """Return whether a further file has the first one's columns, or others that change nothing."""
    if _columns(other) == _columns(first):
        return True
    own = guessed([row.data for row in other.rows])
    return not own.doubts and all(own.recipe.get(key) == guess.recipe.get(key) for key in ("columns", "answer"))


def _known(importer: str, sample: Sample) -> Choice:
    notes = [f"it was read by the importer {importer}"]
    if importer == "math":  # Science has the same columns.
        columns = columns_of([row.data for row in sample.rows])
        prompts = [str(row.data.get("problem")) for row in sample.rows]
        if any(is_measured(gold.firsts, prompts) for gold in golds_in(columns)):
            notes.append(f"its golds are measured, so they have a tolerance of {MEASURED_TOLERANCE:.0%}")
            return Choice(importer, None, notes, {"relative_tolerance": MEASURED_TOLERANCE})
    return Choice(importer, None, notes, {})


def _importer_of(sample: Sample, recipes: list[tuple[str, Recipe]]) -> str | None:
    data = [row.data for row in sample.rows[:_ROWS_RECOGNISED]]
    for name, recipe in recipes:
        readings = [data]
        if data and recipe.header and len(data[0]) == len(recipe.header):  # What was read as a header may be a row.
            table = [list(data[0]), *(row.values() for row in data)]
            readings.append([dict(zip(recipe.header, cells, strict=False)) for cells in table])
        for rows in readings:
            with suppress(Exception):  # An expression can raise anything on a row of another corpus.
                variables = {"row": rows[0], "rows": rows, "file": sample.file.name.split("/")[-1]}
                if recipe.recognize and evaluate(recipe.recognize, variables):
                    return name
    return None


def recognised(files: Iterable[SourceFile], layout: Layout) -> tuple[str | None, list[Sample]]:
    """Return the bundled importer that knows a file and that file's first rows, or None and those of every file."""
    recipes = [load_recipe(name) for name in bundled_importers()]
    samples: list[Sample] = []
    problems: list[CompendiumError] = []
    for file in islice(files, _FILES):
        try:
            rows = [row for row in first_rows(read_rows(file, layout), _ROWS) if not row.problem]
        except CompendiumError as error:
            problems.append(error)
            continue
        known = _importer_of(Sample(file, rows), recipes)
        if not known and len(rows) == 1 and ".json" in file.name and (held := held_rows(file, rows[0].data)):
            rows = [row_of("", item, None) for item in held[:_ROWS] if isinstance(item, dict)]
            known = _importer_of(Sample(file, rows), recipes)
        if known:
            return known, [Sample(file, rows)]
        if rows:
            samples.append(Sample(file, rows[:_ROWS_RECOGNISED] if samples else rows))
    if not samples:
        raise problems[0] if problems else CompendiumError("The source has no readable row. Check its format.")
    return None, samples


def choose(files: Iterable[SourceFile], layout: Layout, source: str) -> Choice:
    """Return how to read a source. Where that is in doubt, it proposes a recipe and raises `CompendiumError`."""
    known, samples = recognised(files, layout)
    if known and not _has_more_to_ask(known, samples[0]):
        return _known(known, samples[0])
    guess = guessed([row.data for row in samples[0].rows])
    notes = [f"it took {', '.join(guess.chosen)}"]
    if others := [one.file.name for one in samples if not _is_read_alike(one, samples[0], guess)]:
        guess.recipe["file_names"] = f"^(?!(?:{'|'.join(map(re.escape, others))})$)"
        notes.append(f"{', '.join(others)} was passed over, as it has other columns than {samples[0].file.name}")
    if guess.doubts:
        raise _proposed(guess, source)
    return Choice(None, guess.text(), notes, {})


def refuse_if_mostly_rejected(recipe: str, source: str, rows: int, specs: int, why: str) -> None:
    """A guess that fits few rows is a wrong one."""
    if specs < _FEWEST_ACCEPTED * rows:
        doubt = f"only {specs:,} of {rows:,} rows fit the guess ({why})"
        raise _proposed(Guess(yaml.safe_load(recipe), doubts=[doubt]), source)


def _proposed(guess: Guess, source: str) -> CompendiumError:
    """Write the recipe in the working folder, and over none that the user may have edited."""
    path = Path(f"{slug(os.path.basename(source.rstrip('/')).partition('.')[0]) or 'corpus'}.recipe.yaml")
    doubt = f"{source} was not imported, as {'; '.join(guess.doubts)}"
    try:
        if os.path.lexists(path):
            said = f"{path} is there already, and was left as it is"
        else:
            with Location.of(path).writing() as file:  # A part of a recipe would pass for an edited one.
                file.write(guess.text().encode())
            said = f"A recipe was proposed in {path}"
    except OSError as error:
        return CompendiumError(
            f"{doubt}. A recipe for it cannot be written to {path} ({error.strerror}). "
            "Run the command in a folder that you can write to."
        )
    return CompendiumError(f"{doubt}. {said}. Check it, and give it in place of `auto`.")
