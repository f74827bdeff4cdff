"""Turns a file's gold cells into verifiers. What one cell leaves open is settled by its column, or by the user."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from compendium.errors import CompendiumError, clip
from compendium.grading.markup import fold
from compendium.grading.verifiers.choice import LETTERS, join_letters
from compendium.ingest.cells import NumberCell, cell_text
from compendium.ingest.choices import GoldForm, Options, gold_parts, gold_readings, read_options
from compendium.ingest.numbers import decimal_signs, number_gold
from compendium.ingest.readers import Row
from compendium.ingest.rejected import Rejected
from compendium.ingest.sources import SourceFile

_FORMS = {
    "letter": "a letter",
    "text": "an option's text",
    "index0": "a position counted from 0",
    "index1": "a position counted from 1",
}


class Gold(NamedTuple):
    oracle: str
    settings: dict[str, Any]
    """For the verifier that has the answer kind's name."""


def _is_typed(cell: Any) -> bool:
    return isinstance(cell, int | float | NumberCell)


@dataclass
class GoldReader:
    file: SourceFile
    column: Callable[[], Iterator[tuple[str, Any, Any]]]
    """Reads the file again, for each row's gold as text, its gold cell and its choices."""
    decimal: str | None
    gold_form: GoldForm | None

    def read(self, kind: str, cell: Any, options: Options | None, row: Row) -> Gold:
        try:
            golds = list(dict.fromkeys(map(cell_text, cell))) if isinstance(cell, list) else [cell_text(cell)]
        except ValueError as error:
            raise Rejected("unparseable_gold", f"the answer {error}") from None
        if "" in golds:
            golds.remove("")
        if not golds:
            raise Rejected("missing_gold", "the answer is empty")
        gold, *others = golds
        if kind == "text":
            return Gold(fold(gold) if "\n" in gold else gold, {"expected": gold, "alternatives": others})
        if options:
            letters = {
                LETTERS[self._option(part, options)] for part in (golds if others else gold_parts(gold, options))
            }
            if len(letters) > 1:
                self.file.note("where an answer names several options, a reply must name all of them")
            expected = join_letters(letters)
            return Gold(expected, {"expected": expected, "options": options.texts})
        if others:
            raise Rejected("unparseable_gold", f"the answer is a list of {len(golds)}, and a {kind} task has one")
        if kind == "number":
            gold = number_gold(gold, lambda text: "." if _is_typed(cell) else self._decimal_sign(text, row))
        return Gold(fold(gold) if "\n" in gold else gold, {"expected": gold})

    @cached_property
    def _signs(self) -> set[str]:
        return decimal_signs(gold for gold, cell, _ in self.column() if not _is_typed(cell))

    def _decimal_sign(self, gold: str, row: Row) -> str:
        if self.decimal:
            return self.decimal
        if len(self._signs) == 1:
            if "," in self._signs:
                self.file.note("its answers have decimal commas, so 1,5 was read as 1.5")
            return next(iter(self._signs))
        if self._signs:
            if decimal_signs([gold]) == {","} and row.decimal_comma_likely:
                return ","
            if "," in gold or row.decimal_comma_likely:
                raise Rejected(
                    "unparseable_gold", f"{gold!r} is unclear where decimal points and commas mix; give --decimal"
                )
        elif row.decimal_comma_likely:
            raise CompendiumError(
                f"the answer {gold!r} may have a decimal sign or a thousands separator. "
                "Say which sign is decimal: --decimal , or --decimal ."
            )
        elif "," in gold:
            self.file.note(
                "commas in its answers were read as thousands separators; give --decimal , if they are decimal"
            )
        return "."

    @cached_property
    def _likeliest_forms(self) -> set[GoldForm]:
        fits: Counter[GoldForm] = Counter()
        for gold, _, choices in self.column():
            with suppress(Rejected):
                fits.update(gold_readings(gold, read_options(choices)).keys())
        return {form for form, count in fits.items() if count == max(fits.values())}

    def _option(self, gold: str, options: Options) -> int:
        readings = gold_readings(gold, options)
        if self.gold_form:
            readings = {form: at for form, at in readings.items() if form == self.gold_form}
        elif len(set(readings.values())) > 1 or any(form.startswith("index") for form in readings):
            forms = self._likeliest_forms
            readings = {form: at for form, at in readings.items() if form in forms} or {
                form: at for form, at in readings.items() if not form.startswith("index") and len(readings) == 1
            }
        if not readings:
            raise Rejected(
                "unparseable_gold", f"the answer {clip(gold)!r} names none of the {len(options.texts)} options"
            )
        if len(set(readings.values())) > 1:
            raise CompendiumError(
                f"the answer {gold!r} may be {' or '.join(_FORMS[form] for form in readings)}. "
                f"Say which: {' or '.join(f'--gold-form {form}' for form in readings)}"
            )
        at = next(iter(readings.values()))
        if [fold(text) for text in options.texts].count(fold(options.texts[at])) > 1:
            raise Rejected("underspecified", f"the right option, {clip(options.texts[at])!r}, is offered twice")
        return at
