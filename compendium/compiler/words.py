"""The sentences that ask for an encoding. Users may replace them; what `decode` accepts stays the same."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Annotated, Any

import yaml
from jinja2 import StrictUndefined
from jinja2.sandbox import ImmutableSandboxedEnvironment
from pydantic import Field, ValidationError

from compendium.errors import CompendiumError, clip, explain
from compendium.grading.encodings import ENCODINGS
from compendium.grading.registry import RegistryError
from compendium.resources import resource
from compendium.spec.record import Record
from compendium.store.location import PathLike

_JINJA = ImmutableSandboxedEnvironment(undefined=StrictUndefined)
_Phrasings = str | Annotated[list[str], Field(min_length=1, max_length=1000)]


class _WordsFile(Record):
    what: dict[str, str] = Field(default_factory=dict)
    encodings: dict[str, _Phrasings | dict[str, _Phrasings]] = Field(default_factory=dict)
    functions: str | None = None
    harbor: dict[str, str] = Field(default_factory=dict)


def read_words(path: PathLike) -> dict[str, Any]:
    """A words file as plain data, which exports and runs keep so that they can rebuild their prompts."""
    try:
        words = _WordsFile.model_validate(yaml.safe_load(Path(path).read_bytes()))
        for name in words.encodings:
            ENCODINGS[name]
    except (OSError, yaml.YAMLError, ValidationError, RegistryError) as error:
        problem = explain(error) if isinstance(error, ValidationError) else clip(error, 200)
        raise CompendiumError(f"{path}: {problem}. Follow {resource('lowerings') / 'words.yaml'}.") from None
    return words.model_dump(exclude_defaults=True)


@cache
def _bundled() -> dict[str, Any]:
    return read_words(resource("lowerings") / "words.yaml")


class Words:
    def __init__(self, replaced: Mapping[str, Any] | None = None) -> None:
        bundled, replaced = _bundled(), replaced or {}
        self.table = {
            name: value | replaced.get(name, {}) if isinstance(value, dict) else replaced.get(name, value)
            for name, value in bundled.items()
        }
        for name, sentences in bundled["encodings"].items():  # Words for one kind leave the other kinds' in place.
            given = self.table["encodings"][name]
            if isinstance(sentences, dict):
                self.table["encodings"][name] = sentences | (given if isinstance(given, dict) else {"default": given})
        self.replaced = {name: value for name, value in self.table.items() if value != bundled[name]}
        self._rendered: dict[tuple[str, str, str, int], str] = {}

    def phrasings(self, encoding: str, kind: str) -> list[str]:
        found = self.table["encodings"].get(encoding, getattr(ENCODINGS[encoding], "words", None))
        if isinstance(found, dict):
            found = found.get(kind, found.get("default"))
        if found is None:
            raise CompendiumError(f"No words ask for a {kind} answer in {encoding!r}. Give them with --words.")
        return [found] if isinstance(found, str) else list(found)

    def ask(self, encoding: str, kind: str, path: str, phrasing: int = 0) -> str:
        key = encoding, kind, path, phrasing
        if key not in self._rendered:
            templates, what = self.phrasings(encoding, kind), self.table["what"].get(kind, "the answer")
            self._rendered[key] = _render(templates[phrasing % len(templates)], what=what, path=path)
        return self._rendered[key]

    def harbor(self, sentence: str, path: str) -> str:
        key = "", sentence, path, 0
        if key not in self._rendered:
            self._rendered[key] = _render(self.table["harbor"][sentence], path=path)
        return self._rendered[key]


def _render(template: str, **variables: str) -> str:
    try:
        return _JINJA.from_string(template).render(variables).strip()
    except Exception as error:
        raise CompendiumError(
            f"The words {clip(template)!r} cannot be rendered ({error}). They may use: {', '.join(variables)}."
        ) from None
