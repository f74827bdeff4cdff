"""Reasoning marks, special tokens, boxes, remarks and calls that were spelled out."""

import random
import time

import pytest

from compendium.grading import marks
from compendium.grading.encodings import ENCODINGS
from compendium.grading.grader import Grader
from compendium.grading.marks import FAMILIES, opened_by
from compendium.grading.reply import Decoded, NoAnswer, Reply, visible
from compendium.models.thinking import Thinking, Turn
from compendium.training.replies import with_reasoning_marked

TAGGED = [family for family in FAMILIES if not family.opens.endswith(":")]


def read(encoding, text, kind="math"):
    decoded = ENCODINGS[encoding].decode(Reply(text), kind)
    return decoded.answer if isinstance(decoded, Decoded) else None


@pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.name)
def test_reasoning_never_counts(family):
    assert read("plain", f"{family.opens}\nPerhaps 7.{family.closes}12") == "12"
    assert read("boxed", f"{family.opens}\nPerhaps \\boxed{{7}}.{family.closes}No idea.") is None
    if family in TAGGED:
        assert read("boxed", f"{family.opens}\nPerhaps \\boxed{{7}}, but") is None
        assert read("boxed", f"Perhaps \\boxed{{7}}.{family.closes}No idea.") is None
        assert opened_by(f"Question?{family.opens}\n") == family
        assert opened_by(f"Question?{family.opens}\n{family.closes}") is None


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("analysisIt is 7 or so.assistantfinal12", "12"),
        ("analysis It is 7. assistant final 12", "12"),
        ("analysis先算 7", None),
        ("analysis(1) it is 7", None),
        ("<s> 12<EOS_TOKEN>", "12"),
        ("final12", "12"),
        (" to=selfIt is 7.assistant to=user12", "12"),
        ("<|start|>assistant to=self<|message|>7<|eom|><|start|>assistant to=user<|message|>12<|eot|>", "12"),
        ("7<|close|>think<|sep|><|open|>response<|sep|>12<|close|>response<|sep|><|close|>message<|sep|>", "12"),
        ("<acme:think>7</acme:think>12<|acme_stop|>\n<pad><pad>", "12"),
        ("<think>7</thinking>12", "12"),
        ("<think>I will write <reasoning>so</reasoning> 7", None),
        ("<think>7</think>\n<answer>\n12\n</answer>", "12"),
        ("12<|im_end|>\n<|im_start|>user\n", "12"),
        ("1<|odd_token|>2", "1 2"),
        ("12[e~[\n", "12"),
        ("analysis", "analysis"),
        ("analysis of variance", "analysis of variance"),
        ("finally 12", "finally 12"),
        ("Here is my thought process: none.\n12", "12"),
        ("0<|x|>1", "0<|x|>1"),
    ],
)
def test_marks_in_a_short_answer(text, answer):
    assert read("plain", text) == answer


@pytest.mark.parametrize(
    "text",
    [
        'EOS = "<|endoftext|>"\nprint(EOS)',
        'text.split("</thinking>")[1].split("assistantfinal")',
        "<case>\n<reasoning>\nso\n</reasoning>\n</case>",
        "analysis_of = 3",
    ],
)
def test_code_and_documents_may_name_a_mark(text):
    assert visible(f"<thinking>Hm.</thinking>{text}<|im_end|>", "code") == text
    assert visible(text, "code") == text


def test_cut_off_reasoning_of_any_family():
    said = ["So 4.</seed:think>4", "So 5.</seed:think>5", "It may be 4, but let us see whether the"]
    restored = Thinking().restore([Turn({"content": text}) for text in said])
    assert [message["content"] for message in restored] == [*said[:2], f"<think>{said[2]}"]
    assert with_reasoning_marked(Thinking(), ["4"], [None], ["Q<seed:think>"]) == ["<think>4"]
    # The trainer may have taken out a closing mark that is a special token.
    assert with_reasoning_marked(Thinking(), ["4"], ["stop"], ["Q<|START_THINKING|>"]) == ["4"]


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        (r"$a_{1} = \boxed{3}$, $a_{2} = \boxed{4}$", "a_{1} = 3, a_{2} = 4"),
        ("\\[\\boxed{x=3}\\]\n\\[\\boxed{y=4}\\]", "x=3, y=4"),
        ("- $x = \\boxed{3}$\n- $y = \\boxed{4}$", "x = 3, y = 4"),
        ("(a) $\\boxed{3}$\n(b) $\\boxed{4}$", "3, 4"),
        (r"\boxed{3} cm and \boxed{4} cm", "3, 4"),
        (r"\boxed{3} и \boxed{4}", "3, 4"),
        (r"\boxed{3}、\boxed{4}", "3, 4"),
        (r"The least is \boxed{3} and the greatest is \boxed{4}.", "4"),
        (r"\boxed{3} ou \boxed{4}", "3 or 4"),
        (r"\boxed{3} cats or \boxed{4} cats", "3 or 4"),
        (r"\boxed{3}. Or is it \boxed{4}?", "3 or 4"),
        (r"\boxed{3} (vielleicht auch \boxed{4})", "3 or maybe 4"),
        (r"\boxed{3}, or rather \boxed{4}", "4"),
        ("\\boxed{3}\n\\boxed{4}", "4"),
        ("x = \\boxed{3}\nx = \\boxed{4}", "4"),
        (r"We get \boxed{3}, and the answer is \boxed{4}.", "4"),
        (r"\boxed{3}. No, \boxed{4}", "4"),
        (r"\boxed{3} eller \boxed{4}", "3 or maybe 4"),
        (r"\boxed{3} gatos o \boxed{4} gatos", "3 or 4"),
        (r"\boxed{3} so \boxed{4}", "4"),
        (r"So \boxed{4}, not $\boxed{3}$.", "4"),
        (r"\fbox{4}", "4"),
        (r"\boxed{4} \fbox{Done}", "4"),
        (r"$\boxed 42$.", "42"),
        (r"Use \boxed notation.", None),
        (r"\boxed{4}, within \boxed{}.", "4"),
        ("\\boxed{4}. No:\n\\boxed{}", None),
    ],
)
def test_boxes(text, answer):
    assert read("boxed", text) == answer


@pytest.mark.parametrize(
    ("text", "reward"),
    [
        ("9\n\nLet me know if you need more help!", 1),
        ("Answer: 9\n\nExplanation: 12 were laid,\nand 3 broke.", 1),
        ("The answer is 9. Note that 3 broke.", 1),
        ("Answer: 9\nNote: I counted again, and the total is 8.", 0),
        ("Answer: 9 (since 3 of 12 broke)", 1),
        (r"So $\boxed{9}$ of the 12 are left.", 1),
        ("$$\n\\boxed{\n9\n}\n$$", 1),
        ("Answer: 9\nNote: it could also be 8.", 0),
        ("Answer: 9\nNote: 9 is wrong, it is 8.", 0),
        ("The answer is 9. Note that the correct value is 8.", 0),
        ("Answer: 8\nExplanation: 12 - 3 = 9", 0),
        ("9\nI hope it is 8.", 0),
        ("$$\\boxed{8}$$\nor\n$$\\boxed{9}$$", 0),
        (r"It is 8 tiles, or \boxed{9}.", 0),
        (r"From 8 to \boxed{9}.", 0),
        (r"Of 12 tiles, more than \boxed{9} are left.", 0),
    ],
)
def test_a_remark_after_the_answer(text, reward):
    assert Grader("number", "plain", "number", 1, {"expected": "9"}).grade(Reply(text)).reward == reward


@pytest.mark.parametrize(
    "text",
    [
        '<tool_call name="ring" at="5"/>',
        "[ring(at=5), stop()]",
        "ring(at=5)",
        "ring(5)",
        "Sure.\n```python\nclock.ring(at=5)\n```",
        "I'll call `ring(at=5)` now.",
        '<invoke name="ring">',
        "<｜tool▁calls▁begin｜>ring",
        '<|channel|>commentary to=functions.ring <|constrain|>json<|message|>{"at":5}<|call|>',
        'analysisRing it.assistantcommentary to=functions.ring json{"at":5}',
        '{"arguments": {"at": 5}, "name": "ring"}',
        "{'name': 'ring', 'args': {}}",
        'ring{"at": 5}',
        "Action: ring\nAction Input: 5",
    ],
)
def test_a_call_that_was_spelled_out_is_no_abstention(text):
    assert ENCODINGS["tool_call"].decode(Reply(text), "action") == NoAnswer("unparsed_call")


@pytest.mark.parametrize(
    "text",
    [
        "No tool call fits: `ring` only sets alarms.",
        "Jane Austen (1815).",
        "f(x) = 2x, so f(2) is 4.",
        "Try:\n```python\nimport plot\nplot.show(size=3)\n```",
        "<think>[ring(at=5)]? No.</think>I cannot do that.",
    ],
)
def test_words_are_an_abstention(text):
    assert ENCODINGS["tool_call"].decode(Reply(text), "action") == Decoded("[]")


@pytest.mark.parametrize(
    "unit", ["<|eos|>", "<|channel|>final", "</thought>", "\\boxed{} as ", "Answer: 1. (", "[a(", "1 a, "]
)
def test_no_long_reply_stalls(unit):
    reply, start = Reply(unit * (50_000 // len(unit)) + "\\boxed{1}"), time.process_time()
    for encoding, kind in [("plain", "number"), ("plain", "code"), ("boxed", "math"), ("tool_call", "action")]:
        ENCODINGS[encoding].decode(reply, kind)
    assert time.process_time() - start < 10  # Quadratic work on this input takes minutes.


def test_skipping_an_opening_think_block_changes_no_reading(monkeypatch):
    pieces = [mark for family in FAMILIES for mark in (family.opens, family.closes) if "think" in mark.lower()]
    pieces += "</think> </seed:think> </b> <b> <|im_end|> < </ ◁ 42 (' ')".split()  # noqa: SIM905
    pieces += ["\n", "So a < b. " * 9, "and so on " * 9]
    dice = random.Random(0)
    texts = [dice.choice(["", "\n "]) + "<think>" + "".join(dice.choices(pieces, k=7)) for _ in range(3_000)]

    def readings():
        return [marks.without_marks(text, is_verbatim) for text in texts for is_verbatim in (False, True)]

    assert sum(marks._past_opening_thought(text) != text for text in texts) > 200
    quick = readings()
    monkeypatch.setattr(marks, "_past_opening_thought", lambda text: text)
    assert quick == readings()
