import copy
from pathlib import Path

import pytest

from tests.support.needs import need

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture(scope="session")
def plain_tokenizer():
    from transformers import AutoTokenizer

    try:
        return AutoTokenizer.from_pretrained(MODEL)
    except OSError:
        return need(False, f"the tokenizer of {MODEL}")


@pytest.fixture(scope="session")
def tokenizers(plain_tokenizer):
    """A real vocabulary under real templates, which TRL ships. Qwen3's drops earlier reasoning."""
    import trl

    made = {}
    for name in ("qwen2_5", "qwen3", "qwen3_vl"):
        made[name] = tokenizer = copy.deepcopy(plain_tokenizer)
        tokenizer.chat_template = (Path(trl.__file__).parent / "chat_templates" / f"{name}.jinja").read_text()
    made["renderers"] = known = copy.deepcopy(made["qwen3"])
    known.add_tokens([f"<{end}{tag}>" for tag in ("think", "tool_call", "tool_response") for end in ("", "/")])
    known.name_or_path, known.unk_token = "Qwen/Qwen3-0.6B", None
    return made
