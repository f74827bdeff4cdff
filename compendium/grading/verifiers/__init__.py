"""What counts as right. A verifier scores a decoded answer, and never learns which encoding carried it."""

from __future__ import annotations

from typing import ClassVar, Protocol

from compendium.grading.registry import Registry
from compendium.grading.verdict import Verdict


class Verifier(Protocol):
    """A frozen standard dataclass whose fields are its settings. Settings that cannot work raise `ValueError`."""

    version: ClassVar[int]
    """Raised when the meaning of a setting changes."""

    def verify(self, answer: str) -> Verdict: ...


VERIFIERS: Registry[type[Verifier]] = Registry(
    "verifier",
    {
        "number": "compendium.grading.verifiers.number:Number",
        "choice": "compendium.grading.verifiers.choice:Choice",
        "text": "compendium.grading.verifiers.text:Text",
    },
)
