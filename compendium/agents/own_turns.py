"""Tells a conversation's own turns from the examples that were shown before its question."""

from itertools import takewhile

from compendium.compiler.prompts import lettered
from compendium.grading.encodings.source import SOURCE
from compendium.models.messages import text_of
from compendium.spec.lowering import Lowering, Message
from compendium.spec.task import TaskSpec
from compendium.spec.variants import as_shown


def _opens_with(message: Message, question: str) -> bool:
    return message.get("role") == "user" and f"{text_of(message)}\n\n".startswith(f"{question}\n\n")


def without_examples(spec: TaskSpec, lowering: Lowering, messages: list[Message]) -> list[Message]:
    """Return the messages without any examples. They may have had other examples or words than `lowering` has."""
    return _from_question(spec, lowering.encoding, lowering.variant, messages, text_of(lowering.messages[-1]))


def without_given_replies(spec: TaskSpec, encoding: str, variant: str, messages: list[Message]) -> list[Message]:
    """Return the messages without any examples, and without the replies and calls of the task's earlier messages."""
    given = [turn.for_chat() for step in spec.steps for turn in step.messages if turn.role in ("assistant", "tool")]
    kept = []
    for message in _from_question(spec, encoding, variant, messages, None):
        if message in given:
            given.remove(message)  # The agent may say the same again.
        else:
            kept.append(message)
    return kept


def _from_question(
    spec: TaskSpec, encoding: str, variant: str, messages: list[Message], prompt: str | None
) -> list[Message]:
    """Return the system messages, and all from where the task itself starts. `prompt` is its likeliest wording."""
    first = len(list(takewhile(lambda message: message.get("role") == "system", messages)))
    if sum(message.get("role") == "user" for message in messages) < 2 or messages[first].get("role") != "user":
        return messages
    step = as_shown(spec, variant).steps[0]
    rule = spec.source_rule(0) if encoding == SOURCE else None
    earlier = rule.messages if rule and rule.messages is not None else step.messages
    own = [(turn.role, turn.content) for turn in earlier if turn.role != "system"]
    spoken = [at for at, message in enumerate(messages) if message.get("role") != "system"]
    said = [(messages[at].get("role"), text_of(messages[at])) for at in spoken]
    starts = [at for at in range(len(said)) if said[at : at + len(own)] == own]
    if question := rule.prompt if rule else "\n\n".join(filter(None, (step.instructions, lettered(step.choices)))):
        asking = {at: messages[spoken[at + len(own)]] for at in starts if at + len(own) < len(spoken)}
        starts = [at for at, message in asking.items() if prompt and _opens_with(message, prompt)]
        if not starts:  # It asks for the answer in other words. A longer question that starts alike is an example's.
            alike = (at for at, message in asking.items() if _opens_with(message, question))
            starts = sorted(alike, key=lambda at: len(text_of(asking[at])))
    return [*messages[:first], *messages[spoken[starts[0]] :]] if starts else messages


def own_lowering(spec: TaskSpec, lowering: Lowering) -> Lowering:
    return lowering._replace(messages=without_examples(spec, lowering, lowering.messages))
