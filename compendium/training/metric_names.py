"""Checks the names of weighted metrics. A verdict that lacks one adds nothing, so a misspelling would not show."""

import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from difflib import get_close_matches
from typing import Any

from compendium.errors import CompendiumError
from compendium.grading.verdict import GATE_MISSED, Verdict
from compendium.grading.verifiers import VERIFIERS
from compendium.spec.task import TaskSpec
from compendium.store.dataset import Dataset

BUNDLED_METRICS = (
    *("malformed_envelope", "right_in_other_encoding", "decided_by_judge", "token_f1", GATE_MISSED),
    *("constraints_kept", "tests_passed", "criteria_met", "tool_errors", "cut_results", "unsupported_commands"),
)
"""The metrics whose names no task chooses."""
_NAME_THEIR_OWN = ("python", "script", "live", "command", "suite", "cases")
"""The bundled verifiers whose metrics are named by the task's code, as it runs."""
_ANY = "*"
SAMPLES_BEFORE_WARNING = 256


def _of_verifier(kind: str, settings: Mapping[str, Any]) -> Iterator[str]:
    if kind in _NAME_THEIR_OWN or kind not in VERIFIERS.bundled:
        yield _ANY
    for part in settings.get("parts", ()) if kind == "combined" else ():
        yield from _under(part.get("name"), _of_verifier(part.get("kind"), part.get("settings") or {}))


def _under(prefix: str, names: Iterable[str]) -> list[str]:
    return [prefix, *(f"{prefix}.{name}" for name in (*BUNDLED_METRICS, *names))]


def _of_task(spec: TaskSpec) -> Iterator[str]:
    """Yield the names that a task adds to the bundled ones. One that ends in `_ANY` stands for all that start so."""
    for number, check in enumerate(spec.private.checks, 1):
        names = _of_verifier(check.verifier.kind, check.verifier.settings)
        yield from _under(f"step_{number}", names) if len(spec.steps) > 1 else names


class MetricNames:
    """It refuses a name that no task can give, and warns of one that a task's code could give and has not."""

    def __init__(self, names: Iterable[str], datasets: Sequence[Dataset]) -> None:
        self._unseen: set[str] = set()
        self._samples = 0
        left = set(names) - set(BUNDLED_METRICS)
        known = set(BUNDLED_METRICS)
        specs = (spec for dataset in datasets for spec in dataset.specs())
        while left and (spec := next(specs, None)):
            for name in set(_of_task(spec)) - known:
                known.add(name)
                if name.endswith(_ANY):
                    self._unseen |= {one for one in left if one.startswith(name.removesuffix(_ANY))}
            left -= known | self._unseen
        self._unseen -= known
        if left:
            name = min(left)
            plain = sorted(one for one in known if "." not in one)
            nearest = get_close_matches(name, known, 1)
            cure = f"Did you mean {nearest[0]!r}?" if nearest else f"Give one of: {', '.join(plain[:30])}."
            raise CompendiumError(f"metric_weights: no task gives the metric {name!r}. {cure}")

    def note(self, verdicts: Sequence[Verdict]) -> None:
        if not self._unseen:
            return
        self._unseen = self._unseen.difference(*(verdict.metrics for verdict in verdicts))
        self._samples += sum(verdict.reward is not None for verdict in verdicts)
        if self._unseen and self._samples >= SAMPLES_BEFORE_WARNING:
            names, self._unseen = ", ".join(map(repr, sorted(self._unseen))), set()
            said = f"metric_weights: none of {self._samples:,} graded samples has had {names}. Check the spelling."
            warnings.warn(said, RuntimeWarning, 3)
