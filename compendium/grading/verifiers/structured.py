"""The answer is a document in JSON, YAML, TOML, XML or CSV."""

from __future__ import annotations

import sys
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from compendium.grading.context import Context, Fault, InvalidTask
from compendium.grading.libraries import why_missing
from compendium.grading.verdict import Verdict, judged
from compendium.grading.workers import TooComplex, in_worker


@dataclass(frozen=True, kw_only=True)
class _Document:
    format: Literal["json", "yaml", "toml", "xml", "csv"] = "json"

    version: ClassVar[int] = 1

    @property
    def libraries(self) -> tuple[str, ...]:
        old = self.format == "toml" and sys.version_info < (3, 11)
        return ("jsonschema", *["yaml"] * (self.format == "yaml"), *["tomli"] * old)

    def _ask(self, context: Context, function: str, *arguments: Any) -> Any:
        context.block()
        if problem := why_missing(self.libraries):
            raise Fault("library_missing", problem)
        return in_worker("compendium.grading.documents", function, *arguments)

    def _verdict(self, answer: str, context: Context, schema: Any, expected: Any) -> Verdict:
        try:
            reason, detail, value = self._ask(context, "check", answer, self.format, schema, expected)
        except TooComplex:
            try:  # A schema that refers only to itself never ends, whatever it is given.
                self._ask(
                    context,
                    "check",
                    *((context.oracle, self.format) if context.oracle else ("{}", "json")),
                    schema,
                    expected,
                )
            except TooComplex:
                raise InvalidTask(
                    "gold_too_complex", "the check passes its limit on a right or empty document"
                ) from None
            return judged(False, wrong="too_complex")
        if reason == "bad_schema":
            raise InvalidTask(reason, detail)
        return judged(reason == "correct", value, reason, detail)


@dataclass(frozen=True, kw_only=True)
class Schema(_Document):
    """It must fit a JSON Schema. `format` keywords are not checked, and a remote `$ref` is never fetched."""

    schema: dict[str, Any]

    def check(self, context: Context) -> None:
        try:
            problem = self._ask(context, "schema_problem", self.schema, self.format)
        except TooComplex:
            problem = "the schema is too complex"
        if problem:
            raise ValueError(problem)

    def verify(self, answer: str, context: Context) -> Verdict:
        return self._verdict(answer, context, self.schema, None)


@dataclass(frozen=True, kw_only=True)
class Structure(_Document):
    """It must hold exactly this value."""

    expected: Any

    def verify(self, answer: str, context: Context) -> Verdict:
        return self._verdict(answer, context, None, self.expected)
