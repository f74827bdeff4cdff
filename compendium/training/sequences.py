"""Token sequences as trainers take them, built from what a model was given and what it wrote at each turn."""

from dataclasses import dataclass, field
from typing import NamedTuple


class Turn(NamedTuple):
    prompt_ids: list[int]
    completion_ids: list[int]
    logprobs: list[float] | None
    images: list[str]
    """All that the prompt holds, in order."""
    rebuilt: bool


@dataclass
class TokenSequence:
    """Each of the model's tokens in it was written after exactly the tokens that stand before it."""

    prompt_ids: list[int]
    response_ids: list[int] = field(default_factory=list)
    loss_mask: list[int] = field(default_factory=list)
    """1 on the model's own tokens, and 0 on tool results, the user's turns and the template's."""
    logprobs: list[float] | None = field(default_factory=list)
    """0 where the mask is. None if the server did not give them all."""
    images: list[tuple[int, str]] = field(default_factory=list)
    """Each image once, as a URL, with the number of tokens that stood before the turn that brought it."""
    rebuilt: bool = False
    """Whether some tokens were made from text, and so may not be those that were sampled."""


def _continues(sequence: TokenSequence, turn: Turn) -> bool:
    tokens, images = sequence.prompt_ids + sequence.response_ids, [url for _, url in sequence.images]
    return turn.prompt_ids[: len(tokens)] == tokens and turn.images[: len(images)] == images


def record(sequences: list[TokenSequence], turn: Turn) -> None:
    """Extend the last sequence if the turn's prompt starts with it, and else start another."""
    if sequences and _continues(last := sequences[-1], turn):
        before = len(last.prompt_ids) + len(last.response_ids)
        between = turn.prompt_ids[before:]
    else:
        sequences.append(last := TokenSequence(list(turn.prompt_ids)))
        before, between = 0, []
    last.response_ids += between + turn.completion_ids
    last.loss_mask += [0] * len(between) + [1] * len(turn.completion_ids)
    if last.logprobs is not None and turn.logprobs is not None and len(turn.logprobs) == len(turn.completion_ids):
        last.logprobs += [0.0] * len(between) + turn.logprobs
    else:
        last.logprobs = None
    last.images += [(before, url) for url in turn.images[len(last.images) :]]
    last.rebuilt |= turn.rebuilt
