"""Decides which lowerings a spec has, and makes them."""

import json
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from compendium.compiler.bindings import cheapest, is_plain, refuse, tools_of, unmet
from compendium.compiler.prompts import image_part, messages_for
from compendium.compiler.protocol import Protocol
from compendium.compiler.varying import Varying, split_weights
from compendium.compiler.words import Words, read_words
from compendium.errors import CompendiumError
from compendium.grading.encodings import ENCODINGS, STATE, TOOL_CALL, can_write
from compendium.grading.encodings.source import SOURCE
from compendium.grading.registry import RegistryError
from compendium.grading.reply import ANSWER_FILE, Reply
from compendium.grading.whole import holds_whole_reply
from compendium.spec.lowering import Lowering
from compendium.spec.private import Check
from compendium.spec.public import Step
from compendium.spec.tags import RESULT
from compendium.spec.task import TaskSpec
from compendium.spec.variants import as_shown, phrasing_of
from compendium.spec.workspaces import oracle_calls, oracle_words
from compendium.store.dataset import Dataset
from compendium.store.location import PathLike

_FILE_TURNS, _EPISODE_TURNS = 4, 50
"""For each step."""

Bind = Callable[[TaskSpec], str]
Refusal = Callable[[TaskSpec, str], str | None]
"""Why a target cannot carry a task in an encoding, which is then skipped and counted."""


def encoding_names(asked: str | Sequence[str]) -> list[str]:
    """Read "a,b" or "all", and check each name. An item "a/b" stays whole, and stands for the first that fits."""
    names: list[str] = []
    for name in asked.split(",") if isinstance(asked, str) else asked:
        name = name.replace(" ", "").lower()
        names += ENCODINGS.names() if name == "all" else [name]
    for name in "/".join(names).split("/"):
        try:
            if name != SOURCE:
                ENCODINGS[name]
        except RegistryError as error:
            raise CompendiumError(f"encoding: {error} `source` and `all` can be given too.") from None
    return list(dict.fromkeys(names))


def oracle_reply(spec: TaskSpec, encoding: str, step: int = 0) -> Reply | None:
    """Return a reply that passes, or None if no solution is known."""
    check, kind = spec.private.checks[step], spec.steps[step].answer_kind
    if encoding == SOURCE and kind != "state":
        return Reply(check.source_rule.oracle) if check.source_rule and check.source_rule.oracle else None
    if check.oracle is None:
        return None
    if kind == "state":
        return Reply(
            oracle_words(check.oracle),
            calls=tuple((name, json.dumps(given)) for name, given in oracle_calls(check.oracle)),
        )
    return ENCODINGS[encoding].encode(check.oracle, kind)


def _reads_whole_reply(check: Check) -> bool:
    if check.verifier.kind not in ("combined", "python"):
        return False
    try:
        combined: Any = check.verifier.load()
    except (RegistryError, TypeError, ValueError):  # Grading names the problem, as `invalid_task`.
        return False
    return bool(combined.wants_reply(False))


def _why_not_carried(step: Step, check: Check, encoding: str) -> str | None:
    carrier, kind = ENCODINGS[encoding], step.answer_kind
    if kind not in carrier.kinds:
        return f"{encoding} does not carry {kind} answers"
    if not holds_whole_reply(encoding, kind) and _reads_whole_reply(check):
        return f"its whole reply is graded, and {encoding} carries the answer alone"
    if check.oracle and not can_write(carrier, check.oracle, kind):
        return f"the right answer cannot be written in {encoding}"
    return None


def why_skipped(spec: TaskSpec, encoding: str, binding: str = "none") -> str | None:
    """Return why `encoding` would change what the task means, or None. A state needs no encoding."""
    if encoding == TOOL_CALL and binding != "none":
        return "a call that is the answer cannot be told from one to carry out"
    answered = [at for at, step in enumerate(spec.steps) if step.answer_kind != "state"]
    for at in answered or range(len(spec.steps)):
        if encoding == SOURCE:
            if spec.source_rule(at) is None:
                return "its importer supplies no source encoding"
        elif reason := _why_not_carried(spec.steps[at], spec.private.checks[at], encoding):
            return reason
    return None


def first_fitting(item: str, spec: TaskSpec, binding: str, why_not: Refusal | None = None) -> str:
    """Return the first encoding of "a/b" that can carry the task, or else the last."""
    *earlier, last = item.split("/")
    fitting = (name for name in earlier if not (why_skipped(spec, name, binding) or (why_not and why_not(spec, name))))
    return next(fitting, last)


def _tools(step: Step, encoding: str, offered: list[dict[str, Any]]) -> list[dict[str, Any]]:
    if encoding in (TOOL_CALL, SOURCE):
        offered = offered + [function.described() for function in step.functions]
    return [{"type": "function", "function": function} for function in offered] if offered else []


class Compiler:
    def __init__(
        self,
        encodings: str | Sequence[str] | None = None,
        words: Mapping[str, Any] | None = None,
        bind: Bind = cheapest,
        varying: Varying | None = None,
        protocol: Protocol | None = None,
    ) -> None:
        names, weights = split_weights(encodings) if encodings is not None else (["all"] * bool(varying), {})
        if weights and not varying:
            raise CompendiumError("Weights of encodings are for --vary SEED. Give that, or leave them out.")
        self.encodings = None if encodings is None and not varying else encoding_names(names)
        """None gives each task the first encoding that can carry it."""
        self.varying = varying and varying._replace(weights=weights or varying.weights)
        if self.encodings and self.varying:
            self.encodings = [name for name in self.encodings if self.varying.weights.get(name, 1)]
            if any("/" in name for name in self.encodings):
                raise CompendiumError("--vary draws one of the encodings that fit. Separate them with commas.")
            if SOURCE in self.encodings or not self.encodings:
                raise CompendiumError("--vary needs an encoding with a weight above 0, and cannot vary `source`.")
        self.words = Words(words)
        self.bind = bind
        self.protocol = protocol or Protocol()

    @classmethod
    def for_dataset(
        cls,
        dataset: Dataset,
        encoding: str | Sequence[str] | None,
        words: PathLike | None,
        bind: Bind = cheapest,
        vary: int | None = None,
        epoch: int | None = None,
        replayed: Mapping[str, Any] | None = None,
    ) -> "Compiler":
        """Return a dataset's compiler.

        What is not given comes from the settings of a `replayed` run, or else from the export that holds the dataset.
        """
        export = {**(dataset.export or {}), **(replayed or {})}
        varying = None if vary is None else Varying(vary)
        if export.get("vary"):  # The replies to an export must be graded in the order that its prompts showed.
            varying = Varying(**{"english_only": vary is not None or epoch is not None, **export["vary"]})
        if varying:
            seed = varying.seed if vary is None else vary
            weights = varying.weights if encoding is None else {}
            varying = Varying(seed, varying.epoch if epoch is None else epoch, weights, varying.english_only)
        elif epoch is not None:
            raise CompendiumError("--epoch goes with --vary SEED. Give that, or leave it out.")
        return cls(
            export.get("encodings") if encoding is None else encoding,
            read_words(words) if words else export.get("words"),
            bind,
            varying,
            Protocol.stored(export.get("protocol")),
        )

    def under(
        self, system: str | None, shots: int | None, shots_from: PathLike | None, shots_seed: int | None
    ) -> "Compiler":
        """Return this compiler, with a command's system prompt and examples in place of an export's."""
        self.protocol = self.protocol.given(system, shots, shots_from, shots_seed)
        return self

    def settings(self) -> dict[str, Any]:
        """Return what an export or a run keeps, so that its prompts can be made again."""
        varied = {"vary": self.varying.stored()} if self.varying else {}
        protocol = {"protocol": self.protocol.to_json()} if self.protocol else {}
        return {"encodings": self.encodings, "words": self.words.table} | varied | protocol

    def encodings_of(
        self, spec: TaskSpec, skipped: Counter[str] | None = None, why_not: Refusal | None = None
    ) -> list[str]:
        if self.varying and skipped is not None:  # A task that has one encoding has lost nothing.
            return self.encodings_of(spec, None, why_not) or Compiler(self.encodings, None, self.bind).encodings_of(
                spec, skipped, why_not
            )
        binding = self.bind(spec)
        kinds = {step.answer_kind for step in spec.steps}
        usable, last_reason = [], ""
        for name in self.encodings or [*[TOOL_CALL] * ("action" in kinds), *ENCODINGS.bundled]:
            if "/" in name:
                name = first_fitting(name, spec, binding, why_not)
            unfit = why_skipped(spec, name, binding)
            reason = unfit or (why_not and why_not(spec, name))
            if not reason and self.encodings is None:
                return [name]
            # Nobody who asks for `all` expects a number as a tool call, or a state in a box.
            is_apart = (name == TOOL_CALL and "action" not in kinds) or (name == STATE) != (kinds == {"state"})
            if not reason:
                usable += [] if name in usable else [name]
            elif skipped is not None and self.encodings and not (is_apart and STATE in self.encodings[1:]):
                skipped[reason] += 1
            last_reason = last_reason if unfit else reason or ""
        if skipped is not None and self.encodings is None:
            skipped[last_reason or "no encoding carries its answer"] += 1
        return [self.varying.encoding(spec, usable)] if self.varying and usable else usable

    def check(self, spec: TaskSpec, encoding: str) -> None:
        """Raises now if the prompt could not be rendered later."""
        if self.protocol.shots:
            self.protocol.examples_for(spec, encoding)
        for step in spec.steps:
            if encoding != SOURCE and step.answer_kind != "state":
                for phrasing in range(self._phrasings(spec, encoding) if self.varying else 1):
                    self.words.ask(encoding, step.answer_kind, ANSWER_FILE, phrasing)
            for image in step.images:
                image_part(image)

    def lowerings(
        self, spec: TaskSpec, skipped: Counter[str] | None = None, why_not: Refusal | None = None, digest: str = ""
    ) -> Iterator[Lowering]:
        """Return a spec's lowerings. A caller that has its `digest` gives it, as that is slow to work out."""
        digest = digest or spec.digest
        if not is_plain(spec):
            refuse(spec, unmet(spec, self.bind(spec)))
        return (self.lower(spec, name, digest) for name in self.encodings_of(spec, skipped, why_not))

    def _phrasings(self, spec: TaskSpec, encoding: str) -> int:
        kinds = {step.answer_kind for step in spec.steps} - {"state"}
        return max((len(self.words.phrasings(encoding, kind)) for kind in kinds), default=1)

    def lower(self, spec: TaskSpec, encoding: str, digest: str, variant: str | None = None) -> Lowering:
        """Return a spec's lowering.

        Its replies are graded by `as_shown(spec, lowering.variant)`. A `variant` that is given is not drawn.
        """
        if variant is None:
            varies = self.varying and encoding != SOURCE
            variant = self.varying.variant(spec, self._phrasings(spec, encoding)) if self.varying and varies else ""
        spec, phrasing = (as_shown(spec, variant), phrasing_of(variant)) if variant else (spec, 0)
        binding = self.bind(spec)
        steps = len(spec.steps)
        is_episode = binding != "none" or spec.requirements.user
        offered = tools_of(spec.public(), binding, encoding) if is_episode or encoding == "file" else []
        turns = _EPISODE_TURNS if is_episode else _FILE_TURNS if encoding == "file" else 1
        id = f"{spec.id}.{encoding}"
        if binding != "none" and binding != cheapest(spec):
            id += f".{binding}"
        messages = self.messages(spec, encoding, ANSWER_FILE, 0, phrasing)
        later = [self._later_prompt(spec, encoding, step, offered, phrasing) for step in range(1, steps)]
        return Lowering(
            f"{id}.{variant}" if variant else id,
            spec.id,
            digest,
            encoding,
            binding,
            messages,
            _tools(spec.steps[0], encoding, offered),
            {"max_turns": turns * steps},
            (*spec.tags, f"{RESULT}:{encoding}"),
            tuple(later),
            variant,
        )

    def _later_prompt(
        self, spec: TaskSpec, encoding: str, step: int, offered: list[dict[str, Any]], phrasing: int
    ) -> dict[str, Any]:
        return {
            "messages": self.messages(spec, encoding, ANSWER_FILE, step, phrasing),
            "tools": _tools(spec.steps[step], encoding, offered),
            "fresh": not spec.steps[step].needs_conversation,
        }

    def messages(
        self, spec: TaskSpec, encoding: str, answer_path: str = ANSWER_FILE, step: int = 0, phrasing: int = 0
    ) -> list[dict[str, Any]]:
        asked = spec.steps[step]
        if encoding == SOURCE and (rule := spec.source_rule(step)):
            earlier = asked.messages if rule.messages is None else rule.messages
            own = [*(turn.for_chat() for turn in earlier), {"role": "user", "content": rule.prompt}]
        else:
            own = messages_for(asked, encoding, self.words, answer_path, phrasing)
        if not self.protocol:
            return own
        return self.protocol.applied(own, spec, step, encoding, self.words, answer_path, phrasing)


def nothing_to_lower(dataset: Dataset, skipped: Counter[str]) -> CompendiumError:
    if not dataset.manifest["specs"]:
        return CompendiumError(f"{dataset.folder} has no tasks. If an audit left none, see its findings.")
    return CompendiumError(
        f"No task of {dataset.folder} can be lowered: {'; '.join(skipped)}. Choose another --encoding or target."
    )
