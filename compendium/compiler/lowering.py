"""Decides which lowerings a spec has, and makes them."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from compendium.compiler.prompts import WRITE_FILE, messages_for
from compendium.compiler.words import Words, read_words
from compendium.errors import CompendiumError
from compendium.grading.encodings import ENCODINGS, TOOL_CALL
from compendium.grading.encodings.source import SOURCE
from compendium.grading.registry import RegistryError
from compendium.grading.reply import ANSWER_FILE, Decoded, Reply
from compendium.spec.lowering import Lowering
from compendium.spec.tags import RESULT
from compendium.spec.task import TaskSpec
from compendium.store.dataset import Dataset
from compendium.store.location import PathLike

_FILE_TURNS = 4

Refusal = Callable[[TaskSpec, str], str | None]
"""Why a target cannot carry a task in an encoding, which is then skipped and counted."""


def encoding_names(asked: str | Sequence[str]) -> list[str]:
    """Reads "a,b" or "all", and checks each name."""
    names: list[str] = []
    for name in asked.split(",") if isinstance(asked, str) else asked:
        name = name.strip().lower()
        names += ENCODINGS.names() if name == "all" else [name]
    for name in names or [""]:
        try:
            if name != SOURCE:
                ENCODINGS[name]
        except RegistryError as error:
            raise CompendiumError(f"encoding: {error} `source` and `all` can be given too.") from None
    return list(dict.fromkeys(names))


def oracle_reply(spec: TaskSpec, encoding: str) -> Reply | None:
    """A reply that passes, or None if no solution is known."""
    check = spec.private.checks[0]
    if encoding == SOURCE:
        return Reply(check.source_rule.oracle) if check.source_rule and check.source_rule.oracle else None
    return None if check.oracle is None else ENCODINGS[encoding].encode(check.oracle, spec.steps[0].answer_kind)


def why_skipped(spec: TaskSpec, encoding: str) -> str | None:
    """Why `encoding` would change what the task means; None if it would not."""
    check, kind = spec.private.checks[0], spec.steps[0].answer_kind
    if encoding == SOURCE:
        return None if check.source_rule else "its importer supplies no source encoding"
    carrier = ENCODINGS[encoding]
    if kind not in carrier.kinds:
        return f"{encoding} does not carry {kind} answers"
    # Digits and single letters pass through every envelope.
    if check.oracle and not check.oracle.isalnum():
        decoded = carrier.decode(carrier.encode(check.oracle, kind), kind)
        if not isinstance(decoded, Decoded) or decoded.answer.strip() != check.oracle.strip():
            return f"the right answer cannot be written in {encoding}"
    return None


def refuse_unsupported(spec: TaskSpec) -> None:
    needs, step = spec.requirements, spec.steps[0]
    unmet = {
        "several steps": len(spec.steps) > 1,
        "input files": step.files,
        "images": step.images,
        "a final state to grade": step.answer_kind == "state",
        f"capabilities ({', '.join(needs.capabilities)})": needs.capabilities,
        "a workspace": needs.workspace,
        "tools": needs.tools,
        "a simulated user": needs.user,
    }
    if any(unmet.values()):
        reasons = ", ".join(reason for reason, wanted in unmet.items() if wanted)
        raise CompendiumError(
            f"Task {spec.id!r} has {reasons}, which no binding provides. Leave it out of the dataset."
        )


def _tools(spec: TaskSpec, encoding: str) -> list[dict[str, Any]]:
    if encoding in (TOOL_CALL, SOURCE):
        return [{"type": "function", "function": function.described()} for function in spec.steps[0].functions]
    return [WRITE_FILE] if encoding == "file" else []


class Compiler:
    def __init__(self, encodings: str | Sequence[str] | None = None, words: Mapping[str, Any] | None = None) -> None:
        self.encodings = None if encodings is None else encoding_names(encodings)
        """None gives each task the first encoding that can carry it."""
        self.words = Words(words)

    @classmethod
    def for_dataset(cls, dataset: Dataset, encoding: str | Sequence[str] | None, words: PathLike | None) -> "Compiler":
        """What is not given comes from the export that holds the dataset, if one does."""
        export = dataset.export or {}
        return cls(
            export.get("encodings") if encoding is None else encoding,
            read_words(words) if words else export.get("words"),
        )

    def encodings_of(
        self, spec: TaskSpec, skipped: Counter[str] | None = None, why_not: Refusal | None = None
    ) -> list[str]:
        refuse_unsupported(spec)
        usable, is_action = [], bool(spec.steps[0].functions)
        for name in self.encodings or [*[TOOL_CALL] * is_action, *ENCODINGS.bundled]:
            reason = why_skipped(spec, name) or (why_not and why_not(spec, name))
            if reason is None and self.encodings is None:
                return [name]
            if reason is None:
                usable.append(name)
            # Nobody who asks for `all` on other tasks expects them as tool calls.
            elif (
                skipped is not None and self.encodings and (name != TOOL_CALL or is_action or self.encodings == [name])
            ):
                skipped[reason] += 1
        if skipped is not None and self.encodings is None:
            skipped["no encoding carries its answer"] += 1
        return usable

    def check_words(self, spec: TaskSpec, encoding: str) -> None:
        """Raises now if the prompt could not be rendered later."""
        if encoding != SOURCE:
            self.words.ask(encoding, spec.steps[0].answer_kind, ANSWER_FILE)

    def lowerings(
        self, spec: TaskSpec, skipped: Counter[str] | None = None, why_not: Refusal | None = None
    ) -> Iterator[Lowering]:
        digest = spec.digest
        return (self.lower(spec, name, digest) for name in self.encodings_of(spec, skipped, why_not))

    def lower(self, spec: TaskSpec, encoding: str, digest: str) -> Lowering:
        return Lowering(
            id=f"{spec.id}.{encoding}",
            task_id=spec.id,
            task_digest=digest,
            encoding=encoding,
            binding="none",
            messages=self.messages(spec, encoding),
            tools=_tools(spec, encoding),
            limits={"max_turns": _FILE_TURNS if encoding == "file" else 1},
            tags=(*spec.tags, f"{RESULT}:{encoding}"),
        )

    def messages(self, spec: TaskSpec, encoding: str, answer_path: str = ANSWER_FILE) -> list[dict[str, Any]]:
        if encoding == SOURCE and (rule := spec.private.checks[0].source_rule):
            return [*(turn.model_dump() for turn in spec.steps[0].messages), {"role": "user", "content": rule.prompt}]
        return messages_for(spec.public(), encoding, self.words, answer_path)


def nothing_to_lower(dataset: Dataset, skipped: Counter[str]) -> CompendiumError:
    return CompendiumError(
        f"No task of {dataset.folder} can be lowered: {'; '.join(skipped)}. Choose another --encoding."
    )
