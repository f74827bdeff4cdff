"""From a reply to a verdict. Every target and every command grades through here."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from compendium.grading.encodings import ENCODINGS
from compendium.grading.encodings.source import SOURCE, decode_as_source
from compendium.grading.registry import RegistryError
from compendium.grading.reply import MAX_REPLY_CHARS, NoAnswer, Reply
from compendium.grading.verdict import Status, Verdict, infra_error, invalid_task, judged
from compendium.grading.verifiers import VERIFIERS, Verifier


class Grader(NamedTuple):
    """All that grading one lowering needs, as plain data, so that it can be stored in an exported task."""

    kind: str
    """The answer kind."""
    encoding: str
    verifier: str
    version: int
    settings: Mapping[str, Any]
    source_rule: Mapping[str, Any] | None = None

    def grade(self, reply: Reply) -> Verdict:
        """Never raises: a fault comes back as a verdict with no reward."""
        try:
            verifier = load_verifier(self.verifier, self.version, self.settings)
            encoding = None if self.encoding == SOURCE else ENCODINGS[self.encoding]
        except RegistryError as error:
            return invalid_task("not_installed", str(error))
        except (TypeError, ValueError) as error:
            return invalid_task("bad_verifier_settings", f"verifier {self.verifier!r}: {error}")
        except Exception as error:
            return infra_error("verifier_crashed", repr(error))
        if len(reply.text) > MAX_REPLY_CHARS or (reply.files and max(map(len, reply.files.values())) > MAX_REPLY_CHARS):
            return judged(False, wrong="reply_too_long")
        try:
            decoded = encoding.decode(reply, self.kind) if encoding else decode_as_source(reply, self.source_rule or {})
            if isinstance(decoded, NoAnswer):
                return Verdict(Status.EXTRACTION_ERROR, reason=decoded.reason)
            verdict = _checked(verifier.verify(decoded.answer))
        except Exception as error:
            return infra_error("verifier_crashed", repr(error))
        return (
            verdict if decoded.well_formed else verdict._replace(metrics={**verdict.metrics, "malformed_envelope": 1})
        )


def load_verifier(kind: str, version: int, settings: Mapping[str, Any]) -> Verifier:
    verifier = VERIFIERS[kind]
    if version > verifier.version:
        raise RegistryError(
            f"the task needs version {version} of the verifier {kind!r}, and {verifier.version} is installed; upgrade."
        )
    return verifier(**settings)


def _checked(verdict: Verdict) -> Verdict:
    """A plug-in's mistake must not become a score."""
    reward = verdict.reward
    if (reward is None or not 0 <= reward <= 1) if verdict.status is Status.GRADED else reward is not None:
        raise ValueError(f"a verdict with status {verdict.status} cannot have the reward {reward}")
    return verdict
