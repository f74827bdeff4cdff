"""decode(encode(answer)) == answer."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import compendium
from compendium.compiler.lowering import Compiler
from compendium.grading.encodings import ENCODINGS
from compendium.grading.reply import Decoded

PIECES = [
    "\\frac",
    "\\text",
    "\\n",
    "\\\\",
    '"',
    "'",
    "<",
    ">",
    "&",
    "&amp;",
    "</answer>",
    '"answer": ',
    "\t",
    "é",
    " ",
]
ATOMS = st.sampled_from(PIECES) | st.text("abfnrtu019.,:-$%[]", min_size=1, max_size=4)
# One line with balanced braces: what every encoding can carry. The compiler skips an encoding for any other gold.
ANSWERS = st.recursive(
    ATOMS, lambda inner: st.lists(inner, min_size=2, max_size=5).map("".join) | inner.map("{{{}}}".format)
).map(lambda text: f"x{text}y")


@pytest.mark.parametrize(
    ("name", "kind"), [(name, kind) for name in ENCODINGS.bundled for kind in sorted(ENCODINGS[name].kinds)]
)
@given(answer=ANSWERS)
def test_any_answer(name, kind, answer):
    if kind == "action":
        answer = json.dumps([{"name": "f", "arguments": {"x": answer}}], ensure_ascii=False)
    elif kind in ("code", "structured", "prose"):
        answer = f"{'' if kind == 'prose' else '    '}{answer}\n```\n\tnot {answer}"
    assert ENCODINGS[name].decode(ENCODINGS[name].encode(answer, kind), kind) == Decoded(answer)


def test_every_oracle_has_every_encoding_of_its_kind(dataset):
    for spec in compendium.read_specs(dataset):
        kinds = {step.answer_kind for step in spec.steps} - {"state"} or {"state"}
        carriers = [name for name in ENCODINGS.bundled if kinds <= ENCODINGS[name].kinds]
        assert Compiler("all").encodings_of(spec) == carriers
