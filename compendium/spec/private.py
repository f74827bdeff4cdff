"""The part of a task that says what counts as right."""

import dataclasses
import hashlib
import re
from functools import cache, lru_cache
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, TypeAdapter, ValidationError

from compendium.errors import explain, nearest
from compendium.grading.verifiers import JUDGE, MAY_ASK_JUDGE, VERIFIERS, Verifier, load_verifier
from compendium.spec.files import File
from compendium.spec.public import StoredTurn
from compendium.spec.record import Record, canonical_json

_REQUIREMENTS = "needs", "libraries", "sandbox_packages"


@cache
def _checker(kind: str) -> tuple[TypeAdapter[Verifier], frozenset[str]]:
    verifier: Any = VERIFIERS[kind]
    return TypeAdapter(verifier), frozenset(field.name for field in dataclasses.fields(verifier))


def _requirements_of(verifier: object) -> tuple[tuple[str, ...], ...]:
    return tuple(tuple(getattr(verifier, name, ())) for name in _REQUIREMENTS)


@cache
def _fixed_requirements(verifier: Any) -> tuple[tuple[str, ...], ...] | None:
    """Return the requirements of a kind of verifier, or None if they depend on its settings."""
    is_computed = any(isinstance(getattr(verifier, name, None), property) for name in _REQUIREMENTS)
    return None if is_computed else _requirements_of(verifier)


class VerifierSpec(Record):
    """A verifier as data, so that a dataset opens even where the verifier is not installed."""

    kind: str
    version: int = 1
    settings: dict[str, Any] = Field(default_factory=dict)

    @classmethod
    def of(cls, kind: str, /, **settings: Any) -> Self:
        """Check `settings` strictly against the installed verifier, and store those that are not its defaults.

        Raises `ValueError` for bad settings, and `RegistryError` for an unknown kind.
        """
        adapter, names = _checker(kind)
        asks_judge = settings.pop(JUDGE, False) if kind in MAY_ASK_JUDGE else False
        if not isinstance(asks_judge, bool):
            raise ValueError(f"the setting {JUDGE!r} is true or false")
        for name in settings.keys() - names:  # Pydantic would drop a dataclass's unknown fields.
            raise ValueError(f"the verifier {kind!r} has no setting {name!r}.{nearest(name, names)}")
        if kind == "combined" and isinstance(parts := settings.get("parts"), list | tuple):
            settings["parts"] = [cls._part(part) for part in parts]
        try:
            verifier = adapter.validate_json(canonical_json(settings), strict=True)
        except ValidationError as error:
            raise ValueError(explain(error)) from None
        stored = adapter.dump_python(verifier, mode="json", exclude_defaults=True)
        if asks_judge:
            stored[JUDGE] = True
        return cls(kind=kind, version=verifier.version, settings=stored)

    @classmethod
    def _part(cls, part: Any) -> Any:
        if not isinstance(part, dict) or not isinstance(part.get("settings"), dict):
            raise ValueError("a part has a name, a kind and settings")
        if part.get("kind") == "python":
            part = {"name": part["settings"].get("function")} | part
        return part | cls.of(str(part.get("kind")), **part["settings"]).model_dump()

    def leaves(self) -> list["VerifierSpec"]:
        """Return this verifier, or the parts of a combined one."""
        if self.kind != "combined":
            return [self]
        given = (
            {name: part[name] for name in part.keys() & VerifierSpec.model_fields} for part in self.settings["parts"]
        )
        return [leaf for part in given for leaf in VerifierSpec(**part).leaves()]

    def case_folders(self) -> tuple[str, ...]:
        """Return the folders of the task's files that hold cases, each with its last slash."""
        folders = (part.settings.get("cases") for part in self.leaves() if part.kind in ("stdio", "calls"))
        return tuple(f"{str(folder).rstrip('/')}/" for folder in folders if folder)

    def load(self) -> Verifier:
        return load_verifier(self.kind, self.version, self.settings)

    def requirements(self) -> tuple[tuple[str, ...], ...]:
        """Return the services, libraries and sandbox packages that it needs, or none if it cannot be loaded."""
        try:
            fixed = None if JUDGE in self.settings else _fixed_requirements(VERIFIERS[self.kind])
            return fixed or _requirements_of(self.load())
        except Exception:
            return (), (), ()


@lru_cache(maxsize=256)
def _compiles(pattern: str) -> str:
    try:
        re.compile(pattern)
    except re.error as error:
        raise ValueError(f"not a regular expression: {error}") from None
    return pattern


Pattern = Annotated[str, AfterValidator(_compiles)]


class Search(Record):
    pattern: Pattern
    pick: Literal["first", "last"] = "first"


class SourceRule(Record):
    """How the corpus itself asks for an answer, finds it and compares it: the `source` encoding."""

    prompt: str
    messages: tuple[StoredTurn, ...] | None = None
    """What comes before the prompt, where the corpus's is not the step's."""
    pattern: Pattern | None = None
    """Finds the answer, in its first group that matched if it has one. Without it, the whole reply is the answer."""
    pick: Literal["first", "last"] = "first"
    fallbacks: tuple[Search, ...] = ()
    """Tried in turn if the pattern finds nothing."""
    missing: Literal["error", "whole", "empty"] = "error"
    """What is graded if none does: nothing, as it is an `extraction_error`; the whole reply; or an empty answer."""
    remove: tuple[str, ...] = ()
    """Texts to delete from what was found."""
    calls: bool = False
    """The reply is tool calls: native ones, or BFCL's record of them, `[{"name": "arguments as JSON"}]`."""
    verifier: VerifierSpec | None = None
    """The corpus's own comparison, where it differs from ours."""
    oracle: str | None = None
    """A whole reply that passes."""


class Check(Record):
    """What counts as right in one step."""

    verifier: VerifierSpec
    oracle: str | None
    """A right answer, in no encoding. For a state, a shell script or a JSON list of calls. Null if none is known."""
    files: tuple[File, ...] = ()
    unchecked: tuple[str, ...] = ()
    """What the instructions ask for and the verifier does not check."""
    source_rule: SourceRule | None = None
    min_reward: float = 0
    """Below it, the later steps count as never run."""


class Seed(Record):
    """What a set of tools starts from."""

    settings: dict[str, Any] = Field(default_factory=dict)
    files: tuple[File, ...] = ()

    def hash(self) -> str:
        """Return a hash that is the same however its files are kept."""
        return hashlib.sha256(
            canonical_json([self.settings, {file.path: file.hash() for file in self.files}])
        ).hexdigest()


class UserLine(Record):
    """A scripted user says the first unused line that fits the agent's message, and leaves when none does."""

    say: Annotated[str, Field(min_length=1)]
    when: tuple[str, ...] = ()
    """It fits a message that holds one of these phrases, in any case. Without them it fits any."""
    ends: bool = False


class Origin(Record):
    """The Harbor task that a spec was read from, so that it can be exported as it came."""

    files: tuple[File, ...]
    """All but those of its environment, which are the workspace's build context."""
    digest: str = ""
    """The spec's, when it was imported. With another, the spec has been changed and these files are not it."""


class Private(Record):
    checks: tuple[Check, ...]
    """One for each step."""
    seeds: dict[str, Seed] = Field(default_factory=dict)
    """By the name of the tools."""
    user_brief: str | None = None
    """Who the user is and what they want, for a model that plays them."""
    user_script: tuple[UserLine, ...] = ()
    row: str | None = None
    """The source row, as JSON text."""
    origin: Origin | None = None
