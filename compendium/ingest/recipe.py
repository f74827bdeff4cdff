"""A recipe: one YAML file that says what is special about a corpus."""

import re
from collections.abc import Iterator
from dataclasses import MISSING
from functools import cached_property
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any, Literal

import yaml
from pydantic import AfterValidator, Field, ValidationError, model_validator

from compendium.errors import CompendiumError, clip, nearest
from compendium.grading.registry import Registry, RegistryError
from compendium.grading.verifiers import JUDGE, MAY_ASK_JUDGE, VERIFIERS
from compendium.ingest.builders import BUILDERS
from compendium.ingest.choices import GoldForm
from compendium.ingest.expressions import names_in
from compendium.ingest.functions import NAMED, NotWhole, from_file
from compendium.ingest.leniency import TAKEN_BY, RelativeTolerance, Tolerance, takers_of
from compendium.resources import bundled_importers, resource
from compendium.spec.private import Pattern
from compendium.spec.public import AnswerKind
from compendium.spec.record import Record
from compendium.spec.tags import spec_tags
from compendium.spec.task import Reason
from compendium.store.location import Location, PathLike

Expression = Annotated[str, Field(description="A sandboxed Jinja expression over the row's variables.")]
_OF_ONE_STEP = {"kind", "instructions", "strip", "choices", "functions", "messages", "files", "answer", "verifier"}
_OF_ONE_STEP |= {"unchecked", "source_rule", "row_kind", "row_tolerance", "strip_format"}
Place = tuple[str | int, ...]


class Rule(Record):
    when: Expression
    reason: Reason
    detail: str


class VerifierRecipe(Record):
    kind: str
    """A verifier's name, or `file.py:function` for a function in a file beside the recipe."""
    settings: dict[str, Any] = Field(default_factory=dict)
    """A text is an expression. Any other value stands for itself."""
    parts: tuple["PartRecipe", ...] = ()
    """Of the verifier `combined`."""

    @model_validator(mode="before")
    @classmethod
    def _may_be_a_name(cls, given: Any) -> Any:
        return {"kind": given} if isinstance(given, str) else given


class PartRecipe(VerifierRecipe):
    name: str
    weight: float | None = None
    gate: bool = False


class Join(Record):
    """A second file that has more columns for the same rows."""

    file: str
    """Relative to the first file's folder. `{name}` is the first file's name."""
    key: str
    """The column that both have."""


class SourceRecipe(Record):
    """The corpus's own prompt, extraction and comparison."""

    prompt: Expression
    pattern: Pattern | None = None
    pick: Literal["first", "last"] = "first"
    missing: Literal["error", "whole", "empty"] = "error"
    remove: tuple[str, ...] = ()
    calls: bool = False
    verifier: VerifierRecipe | None = None
    oracle: Expression | None = None

    @cached_property
    def finding(self) -> dict[str, Any]:
        """The fields that say how an answer is found, which are the same for every row."""
        return self.model_dump(exclude={"prompt", "verifier", "oracle"}, exclude_defaults=True)


class KnownCorpus(Record):
    """A published corpus whose layout the recipe reads. Other files have that layout too, so it is claimed for none
    but its own."""

    name: str
    """Its repository, as `OWNER/NAME`. Rows that come from there on the Hub are its own."""
    license: str | None = None
    sha256: tuple[Annotated[str, Field(pattern="^[0-9a-f]{64}$")], ...] = ()
    """The hashes of its files, as they were published."""
    tags: Annotated[tuple[str, ...], AfterValidator(spec_tags)] = ()
    """What is true of this corpus, and does not follow from its layout."""


class Recipe(Record):
    revision: int = 1
    """Raise it when the same row would give another spec."""
    description: str = ""
    dataset: str | None = None
    """The name of whatever this recipe reads. Without it, the dataset is named after its source."""
    license: str | None = None
    """The licence of whatever this recipe reads."""
    corpus: KnownCorpus | None = None
    recognize: Expression | None = None
    """True of the first `row`, and the first `rows`, of a `file` in this layout, for `import auto`."""
    options: dict[str, str | None] = Field(default_factory=dict)
    """Variables that the user may give with --set, and their defaults."""
    columns: dict[str, str | tuple[str, ...]]
    """Each variable, and the column or dotted path that it reads. Of a list of names, the first that exists is read."""
    optional: tuple[str, ...] = ()
    """The variables whose column may be absent. They are `none` then."""
    header: tuple[str, ...] = ()
    """The column names of a table that has no header."""
    file_names: Pattern | None = None
    """Which files of a folder are read."""
    join: Join | None = None
    bulky: bool = False
    """Whether rows hold megabytes. The stored copy of a row then names each long cell by its hash."""
    builder: str | None = None
    """A registered Python function, for what expressions cannot say. Its result is the variable `built`."""
    decimal: Literal[".", ","] | None = None
    """The decimal sign of its answers. Without it, each file's answers decide."""
    gold_form: GoldForm | None = None
    """How its answers name options. Without it, each file's answers decide."""
    let: dict[str, Expression] = Field(default_factory=dict)
    """More variables, worked out in order."""
    reject: tuple[Rule, ...] = ()
    kind: AnswerKind | None = None
    """Without it, the user gives --kind."""
    row_kind: Expression | None = None
    """In place of `kind`, where rows differ: `number`, `math` or `text` for each."""
    task: Expression | None = None
    """A whole task, as the importer `task` reads one, in place of `kind`, `instructions` and what goes with them."""
    instructions: Expression | None = None
    strip: tuple[Pattern, ...] = ()
    """Delivery and grading words to delete from the instructions."""
    strip_format: bool = False
    """Whether the sentences that ask for a box, a tag or a last line are taken out, and kept as the source's rule."""
    choices: Expression | None = None
    functions: Expression | None = None
    """For an `action` task: a list of objects with `name`, `description` and `parameters`."""
    messages: Expression | None = None
    """What comes before the instructions: a list of objects with `role` and `content`."""
    files: dict[str, Expression] = Field(default_factory=dict)
    """The verifier's private files: each path, and its text."""
    answer: Expression | None = None
    """The gold, which is the oracle too."""
    verifier: VerifierRecipe | None = None
    """Without it, the verifier that has the answer kind's name checks against `answer`."""
    tolerance: Tolerance | None = None
    """How far a `number` or `math` answer may be from its gold."""
    row_tolerance: Expression | None = None
    """The same for each row. A row where it is empty has none."""
    relative_tolerance: RelativeTolerance | None = None
    """The same, as a share of the gold. An answer may be off by the larger of the two."""
    judge: bool = False
    """Whether a short answer that the rules cannot settle goes to a judge, if one is named at launch."""
    unchecked: tuple[str, ...] = ()
    tags: Annotated[tuple[str, ...], AfterValidator(spec_tags)] = ()
    row_tags: dict[str, Expression] = Field(default_factory=dict)
    """Each namespace, and the value of its tag. A row whose value is empty has no such tag."""
    source_rule: SourceRecipe | None = None

    def leniency(self) -> dict[str, Any]:
        """Return the settings that it gives to every verifier that has them."""
        return self.model_dump(include=set(TAKEN_BY), exclude_defaults=True)

    def refuses(self, setting: str, kind: str | None) -> bool:
        """Return whether it is known, before any row is read, that none of its verifiers has this setting."""
        if self.task or self.row_kind or not (self.verifier or kind):
            return False
        kinds = {verifier.kind for place, verifier in _verifiers(self) if place[0] == "verifier"}
        return kinds.isdisjoint(TAKEN_BY[setting]) if kinds else kind not in TAKEN_BY[setting]


def _found(importer: PathLike) -> tuple[str, Path]:
    if (name := str(importer)) in (bundled := bundled_importers()):
        return name, resource("importers") / f"{name}.yaml"
    if Path(importer).is_file():
        return Path(importer).stem, Path(importer)
    installed = Registry[Path]("importer", {}).plugins()
    if name not in installed:
        known = [*bundled, *installed]
        raise CompendiumError(
            f"{name!r} is neither an importer ({', '.join(known)}) nor a recipe file.{nearest(name, known)}"
        )
    package, _, file = installed[name].partition(":")
    try:
        return name, Path(str(files(package))) / file
    except (ImportError, TypeError) as error:
        raise CompendiumError(
            f"The importer {name!r} cannot be found ({error}). Repair the package {package}."
        ) from None


def load_recipe(importer: PathLike) -> tuple[str, Recipe]:
    """The name and recipe of a bundled or installed importer, or of a recipe file."""
    name, path = _found(importer)
    try:
        text = path.read_bytes()
        tree, data = yaml.compose(text, yaml.SafeLoader), yaml.safe_load(text)
    except (yaml.YAMLError, OSError, ValueError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f"{path}, line {mark.line + 1}" if mark else path
        problem = clip(getattr(error, "problem", error))
        hint = " Write expressions without {{ }}." if "unhashable" in problem else ""
        raise CompendiumError(f"{where}: not a YAML recipe ({problem}).{hint}") from None
    try:
        recipe = Recipe.model_validate(data)
        mistakes = list(_mistakes(recipe))
    except ValidationError as error:
        mistakes = [_worded(found) for found in sorted(error.errors(), key=lambda e: e["type"] == "missing")]
    for place, problem in mistakes[:1]:
        raise CompendiumError(
            f"{path}, line {line_of(tree, place)}: {'.'.join(map(str, place)) or 'recipe'}: {problem}"
        )
    return name, recipe


def functions_of_recipe(importer: PathLike, recipe: Recipe) -> dict[str, dict[str, Any]]:
    """Return the settings of each function that a recipe names, from the files beside it."""
    folder = _found(importer)[1].resolve().parent
    found = {}
    for named in filter(None, (NAMED.fullmatch(verifier.kind) for _, verifier in _verifiers(recipe))):
        file = (folder / named[1]).resolve()
        if not file.is_relative_to(folder):
            raise CompendiumError(f"{importer}: {named[1]} is outside the recipe's folder. Move it there.")
        try:
            found[named[0]] = from_file(Location.of(file).read(), named[2])
        except NotWhole as error:
            raise CompendiumError(f"{importer}: {named[0]} cannot be stored: {error}.") from None
    return found


def _worded(found: Any) -> tuple[Place, str]:
    if found["type"] == "extra_forbidden":
        return found["loc"], f"no such field.{nearest(str(found['loc'][-1]), Recipe.model_fields)}"
    return found["loc"], found["msg"].removeprefix("Value error, ") + "."


def line_of(node: Any, place: Place) -> int:
    line = 0
    for step in place:
        if isinstance(node, yaml.MappingNode) and (hits := [pair for pair in node.value if pair[0].value == step]):
            line, node = hits[0][0].start_mark.line, hits[0][1]
        elif isinstance(node, yaml.SequenceNode) and isinstance(step, int) and step < len(node.value):
            node = node.value[step]
            line = node.start_mark.line
    return line + 1


def _verifiers(recipe: Recipe) -> Iterator[tuple[Place, VerifierRecipe]]:
    def within(place: Place, verifier: VerifierRecipe | None) -> Iterator[tuple[Place, VerifierRecipe]]:
        if verifier:
            yield place, verifier
            for at, part in enumerate(verifier.parts):
                yield from within((*place, "parts", at), part)

    yield from within(("verifier",), recipe.verifier)
    yield from within(("source_rule", "verifier"), recipe.source_rule.verifier if recipe.source_rule else None)


def _expressions(recipe: Recipe) -> Iterator[tuple[Place, str | None]]:
    yield from ((("let", name), expression) for name, expression in recipe.let.items())
    yield from ((("reject", at, "when"), rule.when) for at, rule in enumerate(recipe.reject))
    yield from (
        ((name,), getattr(recipe, name))
        for name in ("task", "row_kind", "row_tolerance", "instructions", "choices", "functions", "messages", "answer")
    )
    yield from (
        ((field, name), text) for field in ("files", "row_tags") for name, text in getattr(recipe, field).items()
    )
    if recipe.source_rule:
        yield from ((("source_rule", name), getattr(recipe.source_rule, name)) for name in ("prompt", "oracle"))
    for place, verifier in _verifiers(recipe):
        yield from (((*place, "settings", k), v) for k, v in verifier.settings.items() if isinstance(v, str))


def _mistakes(recipe: Recipe) -> Iterator[tuple[Place, str]]:
    """What is wrong whatever the rows are."""
    known = {"row", "file", *recipe.columns, *recipe.options}
    if recipe.builder:
        known.add("built")
        try:
            BUILDERS[recipe.builder]
        except RegistryError as error:
            yield ("builder",), str(error)
    if (recipe.row_kind or recipe.row_tolerance) and (recipe.verifier or (recipe.row_kind and recipe.kind)):
        yield ("row_kind" if recipe.row_kind else "row_tolerance",), "it takes the place of `kind` or `verifier`."
    if bool(recipe.functions) != (recipe.kind == "action"):
        yield ("kind",), "`functions` and the kind `action` go together."
    for name in known | recipe.let.keys():
        if not re.fullmatch(r"[A-Za-z_]\w*", name):
            yield ("let" if name in recipe.let else "columns", name), "a variable's name has no spaces or signs."
    for name in set(recipe.optional) - known:
        yield ("optional",), f"{name!r} is not under `columns`.{nearest(name, known)}"
    for place, expression in _expressions(recipe):
        try:
            for name in sorted(names_in(expression) - known) if expression else ():
                hint = nearest(name, known) or f" For the text itself, write \"'{name}'\"." * (name == expression)
                yield place, f"{name!r} is not a variable; name it under `columns` or `let`.{hint}"
        except ValueError as error:
            yield place, f"{error}."
        if place[0] == "let":
            known.add(str(place[1]))
    for place, verifier in _verifiers(recipe):
        if NAMED.fullmatch(verifier.kind):
            continue
        try:
            settings = getattr(VERIFIERS[verifier.kind], "__dataclass_fields__", {})
        except RegistryError as error:
            yield (*place, "kind"), str(error)
            continue
        for name in verifier.settings.keys() - settings - ({JUDGE} if verifier.kind in MAY_ASK_JUDGE else set()):
            yield (*place, "settings", name), f"the verifier has no such setting.{nearest(name, settings)}"
        for name, field in settings.items():
            if field.default is MISSING is field.default_factory and name not in (*verifier.settings, "parts"):
                yield (*place, "kind"), f"this verifier needs the setting {name!r}."
        if recipe.kind not in (kinds := getattr(VERIFIERS[verifier.kind], "kinds", [recipe.kind])):
            yield ("kind",), f"the verifier `{verifier.kind}` goes with the kind `{kinds[0]}`."
    for name in recipe.leniency():
        if recipe.refuses(name, recipe.kind):
            yield (name,), f"it goes with {takers_of(name)} answers, and this recipe has none. Remove it."
    if recipe.task:
        for name in sorted(recipe.model_fields_set & _OF_ONE_STEP):
            yield (name,), "with `task`, this belongs in the task."
    elif not recipe.instructions:
        yield ("instructions",), "give `instructions`, or a whole `task`."
    elif recipe.kind == "state":
        yield ("kind",), "a task that is graded on its final state is given whole, as `task`."
    elif not recipe.answer and not recipe.verifier:
        yield ("answer",), "give an `answer`, a `verifier`, or both."
