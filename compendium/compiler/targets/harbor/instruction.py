"""A step as one text. Harbor has no system prompt, earlier turns, images or final message."""

from typing import Any

from compendium.compiler.lowering import Compiler
from compendium.compiler.prompts import as_one_text
from compendium.compiler.targets.harbor.shape import Shape
from compendium.grading.exported.snapshots import OURS, OUT
from compendium.grading.exported.submissions import ANSWER_PATH
from compendium.providers.sidecar import OPENING, TALK
from compendium.spec.lowering import Lowering
from compendium.spec.task import TaskSpec
from compendium.spec.variants import as_shown, phrasing_of

CLIENT = f"{OURS}/tools"


def image_name(step: int, path: str) -> str:
    return f"images/{step + 1}/{path}"


def reply_path(step: int) -> str:
    return f"{OUT}/reply-{step + 1}.txt"


def _messages(compiler: Compiler, spec: TaskSpec, encoding: str, step: int, phrasing: int) -> list[dict[str, Any]]:
    messages = compiler.messages(spec, encoding, ANSWER_PATH, step, phrasing)
    if isinstance(parts := messages[-1]["content"], list):
        paths = (f"{OURS}/{image_name(step, image.path)}" for image in spec.steps[step].images)
        lines = [*(compiler.words.harbor("image", path) for path in paths), "", parts[-1]["text"]]
        messages[-1] = messages[-1] | {"content": "\n".join(lines)}
    return messages


def _conversation(compiler: Compiler, spec: TaskSpec, encoding: str, step: int, phrasing: int) -> list[dict[str, Any]]:
    """A stock agent starts each step afresh, so the steps that this one relies on are quoted."""
    own = _messages(compiler, spec, encoding, step, phrasing)
    if not step or not spec.steps[step].needs_conversation:
        return own
    said = "earlier_work" if spec.steps[step - 1].answer_kind == "state" else "earlier_reply"
    reply = {"role": "assistant", "content": compiler.words.harbor(said, reply_path(step - 1))}
    return [*_conversation(compiler, spec, encoding, step - 1, phrasing), reply, *own]


def instruction(compiler: Compiler, spec: TaskSpec, lowering: Lowering, shape: Shape, step: int = 0) -> str:
    spec, encoding = as_shown(spec, lowering.variant), lowering.encoding
    words, is_state = compiler.words, spec.steps[step].answer_kind == "state"
    parts = [as_one_text(_conversation(compiler, spec, encoding, step, phrasing_of(lowering.variant)))]
    if shape.has_tools:
        about = [("tools", CLIENT), *[("opening", OPENING)] * shape.opens, *[("user", TALK)] * spec.requirements.user]
        about += [("calls", "")] * bool(shape.native and spec.steps[step].functions)
        parts.append(" ".join(words.harbor(*pair) for pair in about))
    if shape.has_tools if is_state else encoding != "file":
        parts.append(words.harbor("reply", ANSWER_PATH))
    text = "\n\n".join(parts) + "\n"
    # Harbor drops a first line that is a comment about a canary, but not after an empty line, which it drops instead.
    return f"\n{text}" if "canary" in text.replace("\r", "\n").partition("\n")[0].lower() else text
