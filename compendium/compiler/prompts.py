"""Renders what a model is shown. It is given the public part of a task alone, so it cannot leak the rest."""

import base64
import json
from typing import Any

from compendium.compiler.words import Words
from compendium.errors import CompendiumError
from compendium.grading.encodings import TOOL_CALL
from compendium.grading.reply import ANSWER_FILE
from compendium.grading.verifiers.choice import LETTERS
from compendium.spec.files import File
from compendium.spec.public import Step, StoredTurn

_IMAGE_TYPES = {b"\x89PNG": "png", b"\xff\xd8\xff": "jpeg", b"GIF8": "gif", b"RIFF": "webp"}


def image_type(image: File) -> str:
    data = image.read()
    kind = next((kind for magic, kind in _IMAGE_TYPES.items() if data.startswith(magic)), None)
    if kind is None:
        raise CompendiumError(f"The image {image.path} is no PNG, JPEG, GIF or WebP. Convert it, and import again.")
    return kind


def image_part(image: File) -> dict[str, Any]:
    url = f"data:image/{image_type(image)};base64,{base64.b64encode(image.read()).decode()}"
    return {"type": "image_url", "image_url": {"url": url}}


def lettered(choices: tuple[str, ...]) -> str:
    return "\n".join(f"{letter}. {text}" for letter, text in zip(LETTERS, choices, strict=False))


def listed_functions(step: Step, words: Words) -> str:
    listed = (json.dumps(function.described(), ensure_ascii=False) for function in step.functions)
    return "\n".join([words.table["functions"], *listed])


def messages_for(
    step: Step, encoding: str, words: Words, answer_path: str = ANSWER_FILE, phrasing: int = 0
) -> list[dict[str, Any]]:
    options = lettered(step.choices) if step.choices else ""
    if step.functions and encoding != TOOL_CALL:
        options = listed_functions(step, words)
    ask = "" if step.answer_kind == "state" else words.ask(encoding, step.answer_kind, answer_path, phrasing)
    text = "\n\n".join(filter(None, (step.instructions, options, ask)))
    content = [*map(image_part, step.images), {"type": "text", "text": text}] if step.images else text
    messages = list(map(StoredTurn.for_chat, step.messages))
    if content:
        messages.append({"role": "user", "content": content})
    return messages


def _quoted(message: dict[str, Any]) -> str:
    calls = ("Called {name} with {arguments}".format(**call["function"]) for call in message.get("tool_calls", ()))
    return "\n".join(filter(None, [message["content"], *calls]))


def as_one_text(messages: list[dict[str, Any]]) -> str:
    """For an agent that takes one instruction: earlier turns are quoted above it."""
    if len(messages) == 1:
        return str(messages[0]["content"]).rstrip("\n")
    return "\n\n".join(f"[{message['role']}]\n{_quoted(message)}" for message in messages)
