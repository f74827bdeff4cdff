"""Applies a recipe to the rows of one file. Every row comes back, as a spec or as a rejection."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from typing import Any

from pydantic import ValidationError

from compendium.errors import CompendiumError, clip, explain
from compendium.grading.reply import SHORT_KINDS
from compendium.grading.verifiers.choice import LETTERS
from compendium.ingest.assembly import assembled, oracle_text, read_draft, try_out, verifier_spec
from compendium.ingest.builders import BUILDERS
from compendium.ingest.cells import MISSING, cell_text, lookup, slug, structure
from compendium.ingest.choices import GoldForm, Options, asking_for_all, read_options
from compendium.ingest.data_files import DataFiles
from compendium.ingest.drafts import functions_of
from compendium.ingest.expressions import evaluate
from compendium.ingest.format_words import rule_for, without_format_words
from compendium.ingest.functions import NotWhole, with_arguments
from compendium.ingest.golds import GoldReader
from compendium.ingest.joins import joined
from compendium.ingest.leniency import with_settings
from compendium.ingest.readers import Layout, Row, read_rows
from compendium.ingest.readers.rows import abridged, first_rows, no_column
from compendium.ingest.recipe import Recipe, SourceRecipe, VerifierRecipe
from compendium.ingest.rejected import Rejected
from compendium.ingest.shapes import paragraphs, prompt_parts
from compendium.ingest.sources import SourceFile
from compendium.spec.files import File
from compendium.spec.private import SourceRule, VerifierSpec
from compendium.spec.public import AnswerKind, StoredTurn
from compendium.spec.record import canonical_json
from compendium.spec.task import Rejection, Source, TaskSpec
from compendium.store.location import Location

_ROWS_SEARCHED_FOR_COLUMNS = 1_000


@dataclass(frozen=True)
class Column:
    paths: tuple[str, ...]
    optional: bool = False
    gathered: bool = False
    """The variable is the list of all these columns, and not the first that exists."""

    def needs(self) -> list[tuple[str, ...]]:
        return [] if self.optional else [(path,) for path in self.paths] if self.gathered else [self.paths]

    def read(self, data: dict[str, Any]) -> Any:
        if self.gathered:
            return [None if (cell := lookup(data, path)) is MISSING else cell for path in self.paths]
        for path in self.paths:
            if (cell := lookup(data, path)) is not MISSING:
                return cell
        return None if self.optional else MISSING


@dataclass(frozen=True)
class Importer:
    """A recipe, with what the user added to it."""

    recipe: Recipe
    kind: AnswerKind
    columns: Mapping[str, Column]
    layout: Layout
    decimal: str | None = None
    gold_form: GoldForm | None = None
    data: Location | None = None
    """Where the files that rows refer to are, if not beside their own."""

    options: Mapping[str, str | None] = field(default_factory=dict)
    leniency: Mapping[str, Any] = field(default_factory=dict)
    """The tolerances and `judge`, for every verifier that has them."""
    functions: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """The settings of each reward function that the recipe names."""

    def record(self, id_prefix: str, source: Source, row: Row, golds: GoldReader, beside: DataFiles) -> TaskSpec:
        variables, id = self._variables(row, golds.file, beside), f"{id_prefix}-{source.row:06d}"
        for rule in self.recipe.reject:
            if _value(rule.when, variables):
                raise Rejected(rule.reason, rule.detail)
        if not self.recipe.task:
            return self._spec(id, source, row, variables, golds)
        if isinstance(task := _value(self.recipe.task, variables), TaskSpec):
            return task
        draft = read_draft(task)
        id = f"{id_prefix}-{name}" if (name := slug(draft.name or "")[:56].strip("-")) else id
        fields, tags = assembled(draft, row, golds, beside), (*draft.tags, *self._tags(variables))
        spec = TaskSpec(id=id, source=source, tags=tags, **fields)
        if origin := spec.private.origin:
            known = origin.model_copy(update={"digest": spec.digest})
            spec = spec.model_copy(update={"private": spec.private.model_copy(update={"origin": known})})
        return spec

    def rows(self, file: SourceFile) -> Iterator[Row]:
        """A column that no row has is the user's mistake, and not a fault of every row."""
        rows = read_rows(file, self.layout)
        rows = joined(rows, file, self.recipe.join, self.layout) if self.recipe.join else rows
        top = first_rows(rows, _ROWS_SEARCHED_FOR_COLUMNS)
        readable = [row.data for row in top if not row.problem]
        if top and not readable and not file.name.endswith(".toml"):  # There, a file is one row of many.
            raise CompendiumError(f"{file} has no readable row: {top[0].where} {top[0].problem}. Check its format.")
        if not top:
            file.note("it has no data rows")
        for paths in self.layout.columns if readable else ():
            if all(lookup(data, path) is MISSING for data in readable for path in paths):
                raise no_column(file, paths, _paths_in(readable[0]))
        return chain(top, rows)

    def _variables(self, row: Row, file: SourceFile, beside: DataFiles) -> dict[str, Any]:
        if row.problem:
            raise Rejected("malformed_row", row.problem)
        variables: dict[str, Any] = {"row": row.data, "file": file.stem.rpartition("/")[2], **self.options}
        for name, column in self.columns.items():
            variables[name] = column.read(row.data)
            if variables[name] is MISSING:
                reason: Any = "missing_gold" if name == self.recipe.answer else "malformed_row"
                raise Rejected(reason, f"has no {column.paths[0]!r}")
        if self.recipe.builder:
            try:
                variables["built"] = BUILDERS[self.recipe.builder](variables | {"beside": beside})
            except (
                ValueError,
                TypeError,
                LookupError,
                AttributeError,
                SyntaxError,
                RecursionError,
                StopIteration,
                re.error,
                OverflowError,
            ) as error:
                raise Rejected(
                    "malformed_row", f"is not in the shape that the importer reads: {clip(repr(error), 160)}"
                ) from None
        for name, expression in self.recipe.let.items():
            variables[name] = _value(expression, variables)
        return variables

    def gold_column(self, file: SourceFile) -> Iterator[tuple[str, Any, Any]]:
        for row in () if self.recipe.task else read_rows(file, self.layout):
            with suppress(Rejected, ValueError):
                variables = self._variables(row, file, DataFiles(file, self.data))
                cell = _value(self.recipe.answer, variables)
                if self.recipe.row_kind and self._kind_of(variables) != "number":
                    continue
                for one in cell if self.kind == "choice" and isinstance(cell, list) else [cell]:
                    yield cell_text(one), one, _value(self.recipe.choices, variables)

    def _spec(self, id: str, source: Source, row: Row, variables: dict[str, Any], golds: GoldReader) -> TaskSpec:
        recipe = self.recipe
        kind = self._kind_of(variables)
        prompt, earlier = self._prompt(variables)
        instructions = prompt
        for pattern in recipe.strip:
            instructions = re.sub(pattern, "", instructions).strip()
        if not instructions:
            raise Rejected("malformed_row", "the prompt is empty")
        options = read_options(_value(recipe.choices, variables)) if kind == "choice" else None
        if recipe.verifier:
            verifier = _verifier(recipe.verifier, variables, self.functions)
            oracle = oracle_text(kind, _value(recipe.answer, variables))
        else:
            oracle, settings = golds.read(kind, _value(recipe.answer, variables), options, row)
            verifier = verifier_spec(kind, settings | self._row_tolerance(kind, variables))
        files = _files(recipe.files, variables) if recipe.files else ()
        try_out(verifier, oracle, files, kind)
        rule = _source_rule(recipe.source_rule, variables, self.functions) if recipe.source_rule else None
        messages = earlier
        if recipe.strip_format and kind in SHORT_KINDS:
            instructions, messages, removed = without_format_words(instructions, earlier)
            if removed and not rule:
                rule = rule_for(_with_options(prompt, options), earlier, removed, oracle)
        # A field that is left out is neither checked now, nor compared with its default when the spec is stored.
        checked: dict[str, Any] = {"verifier": verifier, "oracle": oracle}
        if files or recipe.unchecked:
            checked |= {"files": files, "unchecked": recipe.unchecked}
        if rule:
            checked["source_rule"] = rule
        asked: dict[str, Any] = {"instructions": asking_for_all(instructions, verifier), "answer_kind": kind}
        if options:
            asked["choices"] = options.texts
        if recipe.functions:
            asked["functions"] = functions_of(_value(recipe.functions, variables))
        if messages:
            asked["messages"] = messages
        private = {"checks": (checked,), "row": row.text}
        fields = {"id": id, "source": source, "steps": (asked,), "tags": self._tags(variables), "private": private}
        return TaskSpec.model_validate(fields)  # One call is faster than one for each record.

    def _kind_of(self, variables: Mapping[str, Any]) -> AnswerKind:
        if not self.recipe.row_kind:
            return self.kind
        kind: AnswerKind = _value(self.recipe.row_kind, variables)
        if kind not in ("number", "math", "text"):
            raise Rejected("malformed_row", f"its kind is {clip(repr(kind))}, and must be number, math or text")
        return kind

    def _row_tolerance(self, kind: str, variables: Mapping[str, Any]) -> dict[str, float]:
        given = self.recipe.row_tolerance and _text("tolerance", self.recipe.row_tolerance, variables)
        try:
            return {"tolerance": float(given)} if given and kind in ("number", "math") else {}
        except ValueError:
            raise Rejected("malformed_row", f"its tolerance {clip(given)!r} is no number") from None

    def _prompt(self, variables: Mapping[str, Any]) -> tuple[str, tuple[StoredTurn, ...]]:
        """Return the instructions and the turns before them. The prompt may be chat messages, or several columns."""
        cell = _value(self.recipe.instructions, variables)
        column = self.columns.get(self.recipe.instructions or "")
        try:
            text, turns = prompt_parts(paragraphs(cell) if column and column.gathered else cell)
            text.encode()
        except UnicodeError:
            raise
        except ValueError as error:
            raise Rejected("malformed_row", f"the prompt {error}") from None
        if not (turns or self.recipe.messages):
            return text, ()
        given = structure(_value(self.recipe.messages, variables)) or ()
        if not isinstance(given, list | tuple):
            raise Rejected("malformed_row", "the messages are not a list")
        return text, tuple(map(StoredTurn.model_validate, (*given, *turns)))

    def _tags(self, variables: Mapping[str, Any]) -> tuple[str, ...]:
        if not self.recipe.row_tags:
            return self.recipe.tags
        values = ((name, slug(_text("tag", value, variables))) for name, value in self.recipe.row_tags.items())
        return (*self.recipe.tags, *(f"{name}:{value}" for name, value in values if value))


@dataclass
class Converter:
    """Makes the record of any row of one file. It can be sent to a worker."""

    importer: Importer
    file: SourceFile
    id_prefix: str
    origin: Mapping[str, Any]

    def __reduce__(self) -> tuple[Any, ...]:
        return Converter, (self.importer, self.file, self.id_prefix, self.origin)

    @cached_property
    def _readers(self) -> tuple[GoldReader, DataFiles]:
        importer, file = self.importer, self.file
        golds = GoldReader(file, lambda: importer.gold_column(file), importer.decimal, importer.gold_form)
        return golds, DataFiles(file, importer.data)

    @cached_property
    def _known(self) -> dict[str, Any]:
        return {name: value for name, value in self.origin.items() if value is not None}

    def __call__(self, number: int, row: Row) -> TaskSpec | Rejection:
        source = Source(**self._known, row=number)
        if self.importer.recipe.bulky:
            row = abridged(row)
        try:
            spec = self.importer.record(self.id_prefix, source, row, *self._readers)
            if self.importer.leniency:
                spec = with_settings(spec, self.importer.leniency)
            if "\\ud" in row.text or "\\uD" in row.text:  # Half of a surrogate pair cannot be stored.
                canonical_json(spec.model_dump())
            return spec
        except (Rejected, ValidationError, UnicodeError) as error:
            rejected = error if isinstance(error, Rejected) else Rejected("malformed_row", _malformed(error))
            detail = f"{row.where}: {rejected.detail}".encode(errors="backslashreplace").decode()
            return Rejection(source=source, reason=rejected.reason, detail=detail, row=row.text)
        except CompendiumError as error:
            is_placed = str(error).startswith(str(self.file))
            raise (error if is_placed else CompendiumError(f"{self.file}, {row.where}: {error}")) from None


def _files(expressions: Mapping[str, str], variables: Mapping[str, Any]) -> tuple[File, ...]:
    return tuple(File(path=path, text=_value(text, variables)) for path, text in expressions.items())


def _with_options(prompt: str, options: Options | None) -> str:
    lines = (f"{letter}. {text}" for letter, text in zip(LETTERS, options.texts if options else (), strict=False))
    return "\n".join([prompt, *lines])


def _malformed(error: ValidationError | UnicodeError) -> str:
    return explain(error) if isinstance(error, ValidationError) else "holds half of a surrogate pair"


def _paths_in(data: dict[str, Any]) -> list[str]:
    nested = [f"{name}.{inner}" for name, cell in data.items() if isinstance(cell, dict) for inner in cell]
    return [*data, *nested]


def _value(expression: str | None, variables: Mapping[str, Any]) -> Any:
    try:
        return evaluate(expression, variables) if expression else None
    except (Rejected, CompendiumError):
        raise
    except Exception as error:  # An expression can raise anything on a row of an unexpected shape.
        raise Rejected("malformed_row", f"`{clip(expression)}` failed: {clip(error, 160)}") from None


def _text(what: str, expression: str | None, variables: Mapping[str, Any]) -> str:
    try:
        text = cell_text(_value(expression, variables))
        text.encode()
    except UnicodeError:
        raise
    except ValueError as error:
        raise Rejected("malformed_row", f"the {what} {error}") from None
    return text


def _described(recipe: VerifierRecipe, variables: Mapping[str, Any], functions: Mapping[str, Any]) -> dict[str, Any]:
    """Return a verifier's kind and settings for one row."""
    settings = {k: _value(v, variables) if isinstance(v, str) else v for k, v in recipe.settings.items()}
    if recipe.kind in functions:
        try:
            return {"kind": "python", "settings": with_arguments(functions[recipe.kind], settings)}
        except NotWhole as error:
            raise Rejected("unparseable_gold", f"{recipe.kind}: {error}") from None
    if not recipe.parts:
        return {"kind": recipe.kind, "settings": settings}
    parts = [
        part.model_dump(include={"name", "weight", "gate"}, exclude_defaults=True)
        | _described(part, variables, functions)
        for part in recipe.parts
    ]
    return {"kind": recipe.kind, "settings": settings | {"parts": parts}}


def _verifier(recipe: VerifierRecipe, variables: Mapping[str, Any], functions: Mapping[str, Any]) -> VerifierSpec:
    return verifier_spec(**_described(recipe, variables, functions))


def _source_rule(recipe: SourceRecipe, variables: Mapping[str, Any], functions: Mapping[str, Any]) -> SourceRule:
    return SourceRule(
        prompt=str(_value(recipe.prompt, variables)),
        **recipe.finding,
        verifier=_verifier(recipe.verifier, variables, functions) if recipe.verifier else None,
        oracle=_value(recipe.oracle, variables),
    )
