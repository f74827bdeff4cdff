"""Renders what a model is shown. It is given the public part of a task alone, so it cannot leak the rest."""

import json
from typing import Any

from compendium.compiler.words import Words
from compendium.grading.encodings import TOOL_CALL
from compendium.grading.reply import ANSWER_FILE
from compendium.grading.verifiers.choice import LETTERS
from compendium.spec.public import PublicTask

WRITE_FILE: dict[str, Any] = {
    "type": "function",
    "function": {
        "name": "write_file",
        "description": "Write a text file in your workspace, replacing it if it exists.",
        "parameters": {
            "type": "object",
            "properties": {
                "path": {"type": "string", "description": "Relative to the workspace."},
                "content": {"type": "string"},
            },
            "required": ["path", "content"],
            "additionalProperties": False,
        },
    },
}


def messages_for(task: PublicTask, encoding: str, words: Words, answer_path: str = ANSWER_FILE) -> list[dict[str, Any]]:
    step = task.steps[0]
    options = "\n".join(f"{letter}. {text}" for letter, text in zip(LETTERS, step.choices, strict=False))
    if step.functions and encoding != TOOL_CALL:
        listed = (json.dumps(function.described(), ensure_ascii=False) for function in step.functions)
        options = "\n".join([words.table["functions"], *listed])
    parts = (step.instructions, options, words.ask(encoding, step.answer_kind, answer_path))
    earlier = [{"role": message.role, "content": message.content} for message in step.messages]
    return [*earlier, {"role": "user", "content": "\n\n".join(filter(None, parts))}]
