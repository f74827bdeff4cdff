"""The marks that model families put around reasoning and turns, and how a reply reads without them.

A new family is a new row of `FAMILIES`. Tags and tokens of the usual shapes are known without a row.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import NamedTuple


class Family(NamedTuple):
    """The marks with which some models open and close their reasoning."""

    name: str
    opens: str
    closes: str
    is_ordinary: bool = False
    """Whether a program or a document may well hold the same text."""
    is_special: bool = False
    """Whether the marks are special tokens, which a trainer may have taken out of the reply."""


THINK = Family("DeepSeek, Qwen, GLM and most others", "<think>", "</think>")
HARMONY = Family("Harmony", "<|channel|>analysis<|message|>", "<|channel|>final<|message|>", is_special=True)
FAMILIES = (
    THINK,
    HARMONY,
    Family("Mistral", "[THINK]", "[/THINK]", is_special=True),
    Family("Gemma 4", "<|channel>thought", "<channel|>", is_special=True),
    Family("Kimi-VL", "◁think▷", "◁/think▷"),
    Family("Kimi K3", "<|open|>think<|sep|>", "<|close|>think<|sep|>", is_special=True),
    Family("Command", "<|START_THINKING|>", "<|END_THINKING|>", is_special=True),
    Family("Apertus", "<|inner_prefix|>", "<|inner_suffix|>", is_special=True),
    Family("Solar Open", "<|think|>", "<|content|>", is_special=True),
    Family("Inkling", "<|content_thinking|>", "<|content_text|>", is_special=True),
    Family("Muse", "to=self<|message|>", "to=user<|message|>", is_special=True),
    Family("PLaMo", "<|plamo:begin_think:plamo|>", "<|plamo:end_think:plamo|>", is_special=True),
    Family("OpenThinker", "<|begin_of_thought|>", "<|end_of_thought|>"),
    Family("Pangu", "[unused16]", "[unused17]", is_ordinary=True, is_special=True),
    Family("Claude, when prompted", "<thinking>", "</thinking>", is_ordinary=True),
    Family("Scratchpads", "<scratchpad>", "</scratchpad>", is_ordinary=True),
    Family("Marco-o1", "<Thought>", "</Thought>", is_ordinary=True),
    Family("EXAONE Deep", "<thought>", "</thought>", is_ordinary=True),
    Family("Reka", "<reasoning>", "</reasoning>", is_ordinary=True),
    Family("Apriel", "Here are my reasoning steps:", "[BEGIN FINAL RESPONSE]", is_ordinary=True),
    Family("Granite", "Here is my thought process:", "Here is my response:", is_ordinary=True),
)
"""Any model may write an opening mark that is a sentence. It counts only where its closing mark follows."""

_TOKEN_SHAPES = (
    r"<\|(?:im_start|start|begin|turn)\|?>(?:assistant|user|model|system)\b",
    r"<\|start_(?:header_id|of_role)\|>\w{1,12}<\|end_(?:header_id|of_role)\|>",
    r"<start_of_turn>(?:model|user)\b",
    r"<\|(?:open|close)\|>(?:response|message)<\|sep\|>",
    r"<\|/?[A-Za-z][\w:.▁-]{2,60}\|?>",
    r"<[A-Za-z][\w:]{2,40}\|>",
    r"<｜[^<>｜\n]{1,60}｜>",
    r"<(?i:(?:\w{1,20}:)?(?:eos|bos|eot|eod|eom|eop|pad|unk|sep|endoftext|im_end)(?:_token|_id)?)>",
    r"<(?i:(?:end|start|begin|beginning)_of_\w{1,30}|(?:special|extra_id|unused|reserved)_?\d{1,6})>",
    r"</s>|<s>(?<!.<s>)",
    r"\[\|\w{3,30}\|\]",
    r"\[(?:EO[STD]|PAD|END FINAL RESPONSE|unused\d{1,3})\]",
    r"\[e~\[",
)
_TOKEN = re.compile("|".join(_TOKEN_SHAPES))
_ENDS_TURN = re.compile(r"(?i)end|eo[stdm]|turn|user|/s>|e~")
_GLM_BOX = re.compile(r"<\|(?:begin|end)_of_box\|>")
_LONGEST_TOKEN, _LONGEST_LITERAL = 70, 60
_OPENING_CHARS = 20
_OPEN_LITERAL = re.compile(r"""(?:[(\[{=,+]|\b(?:in|if|return)) ?[rfb]{0,2}\\?(['"])(?:(?!\1).)*\Z""")

_BY_MARK = {mark: family for family in FAMILIES for mark in (family.opens, family.closes)}
_SENTENCES = tuple(family for family in FAMILIES if family.opens.endswith(":"))
_LITERALS = [mark for mark in _BY_MARK if not mark.endswith(":")]
_RECIPIENT = "to="
_MARK_SHAPES = (
    # A think tag with a vendor's name in it, as in <seed:think>, <mm:think> and <longcat_think>.
    r"<(?P<tag>/?(?:\w{1,20}[:_|]think(?:ing)?(?:[:_]\w{1,20})?|think[:_]\w{1,20}|THINK|Think))>",
    r"<\|channel\|> ?(?P<channel>analysis|commentary|final)"
    r"(?:[^<\n]{0,200}(?:<\|constrain\|>[^<\n]{0,40})?<\|message\|>)?",
)
_ANGLED = re.compile(r"<[|｜/A-Za-z][^<>\s]{0,70}>")
_IN_BRACKETS = [re.escape(mark[1:]) for mark in _LITERALS if mark.startswith("[")]
_BRACKETED = re.compile(rf"\[(?:\||e~|EO[STD]|PAD|END |unused|{'|'.join(_IN_BRACKETS)})")

# Without its special tokens, Harmony leaves the names of roles and channels run together with the text.
_BARE_REASONING = re.compile(
    r"\s{0,9}(?:assistant)?(?:(?:analysis|commentary) to=|to=self"
    r"""|analysis(?!\w{1,40} = )(?=[^\W_]|[\\$]|(?:["“(\[{]|\*\*|#{1,6} )["\w\\]))"""
)
_BARE_FINAL = re.compile(r"""(?<!["'`_])assistantfinal""")
_BARE_FINAL_ALONE = re.compile(r"final(?=[A-Z0-9\\$])")
_SPACED_FINAL = re.compile(r"assistant(?: ?final| to=user)")
_WORDY_STARTS = ("analysis", "commentary", "assistant", "final", "to=self", *(family.opens for family in _SENTENCES))


class _Mark(NamedTuple):
    family: Family
    closes: bool
    start: int
    end: int


@cache
def _mark_pattern(with_recipients: bool) -> re.Pattern[str]:
    """Return the pattern of every mark. Recipients slow the search, so they can be left out."""
    literals = (mark for mark in _LITERALS if with_recipients or not mark.startswith(_RECIPIENT))
    return re.compile("|".join([*map(re.escape, literals), *_MARK_SHAPES]))


@lru_cache(maxsize=1024)
def _is_special(tag: str) -> bool:
    return "|" in tag or bool(_mark_pattern(False).match(tag) or _TOKEN.match(tag))


@cache
def _start_patterns() -> dict[str, re.Pattern[str]]:
    """Return a pattern of the places where a mark may start, for each character that starts one."""
    rests: dict[str, list[str]] = {"<": [r"[|/\w]"]}
    for mark in _LITERALS:
        if not re.match(r"<[|/\w]", mark):
            rests.setdefault(mark[0], []).append(re.escape(mark[1:]))
    return {first: re.compile(f"{re.escape(first)}(?={'|'.join(rest)})") for first, rest in rests.items()}


def _mark_matches(text: str) -> Iterator[re.Match[str]]:
    """Yield the matches of `_mark_pattern`. To look for each first character apart is several times faster."""
    with_recipients = "|" in text and "<|message|>" in text
    pattern = _mark_pattern(with_recipients)
    starts: list[int] = []
    for first, start_pattern in _start_patterns().items():
        if first in text and (with_recipients or first != _RECIPIENT[0]):
            starts += (start.start() for start in start_pattern.finditer(text))
    end = 0
    for start in sorted(starts):
        if start >= end and (hit := pattern.match(text, start)):
            end = hit.end()
            yield hit


def _marks(text: str) -> Iterator[_Mark]:
    for hit in _mark_matches(text):
        if hit["channel"]:
            yield _Mark(HARMONY, hit["channel"] == "final", *hit.span())
        elif tag := hit["tag"]:
            name = tag.removeprefix("/")
            yield _Mark(Family(name, f"<{name}>", f"</{name}>"), tag != name, *hit.span())
        else:
            family = _BY_MARK[hit[0]]
            yield _Mark(family, hit[0] == family.closes, *hit.span())


def _may_have_marks(text: str) -> bool:
    """Say quickly whether a text is worth searching. Most replies are not."""
    if "<" in text and any(_is_special(tag[0]) for tag in _ANGLED.finditer(text)):
        return True
    return "◁" in text or ("[" in text and _BRACKETED.search(text) is not None)


def _after_worded_reasoning(text: str) -> str:
    """Return what follows reasoning that is marked only by words."""
    if text[:40].lstrip().startswith(_WORDY_STARTS) and "<|message|>" not in text:
        start = text.lstrip()
        for family in _SENTENCES:
            if start.startswith(family.opens) and family.closes in text:
                return text.partition(family.closes)[2]
        if start.startswith(("analysis", "commentary", "to=self")) and _SPACED_FINAL.search(text):
            return _SPACED_FINAL.split(text)[-1]
        if _BARE_REASONING.match(text) and "assistantfinal" not in text:
            return ""
        if _BARE_FINAL_ALONE.match(start):
            return start.removeprefix("final")
    return _BARE_FINAL.split(text)[-1] if "assistantfinal" in text else text


def _is_content(mark: _Mark, text: str, first: int) -> bool:
    """Say whether an ordinary mark is part of a program or a document. `first` is where the text starts."""
    if not mark.closes:
        return mark.start != first
    starts_line = text[mark.start - 1 : mark.start] == "\n"
    return not starts_line or text.find(mark.family.opens, 0, mark.start) >= 0


def _is_quoted(mark: _Mark, text: str) -> bool:
    """Say whether a mark is inside a short string literal, as in a program that handles such marks."""
    opening = _OPEN_LITERAL.search(text, max(0, mark.start - _LONGEST_LITERAL), mark.start)
    rest = text[mark.end : mark.end + _LONGEST_LITERAL].partition("\n")[0]
    return opening is not None and re.match(rf"[^{opening[1]}]*{opening[1]}(?!\w)", rest) is not None


def _ends(mark: _Mark, opened: Family) -> bool:
    """Say whether a mark ends open reasoning. Models mix up the spellings of the think tag."""
    are_think_tags = all("think" in family.opens.lower() and not family.is_special for family in (mark.family, opened))
    return mark.closes and (mark.family == opened or are_think_tags)


def _outside_marks(text: str, is_verbatim: bool) -> str:
    kept: list[str] = []
    start = 0
    opened = None
    first = len(text) - len(text.lstrip())
    content: set[Family] = set()
    for mark in _marks(text):
        if opened:
            if _ends(mark, opened):
                opened = None
                start = mark.end
        elif is_verbatim and _is_quoted(mark, text):
            continue
        elif mark.family in content or (is_verbatim and mark.family.is_ordinary and _is_content(mark, text, first)):
            content.add(mark.family)
        elif mark.closes:  # The chat template opened the reasoning.
            kept.clear()
            start = mark.end
        else:
            kept.append(text[start : mark.start])
            opened = mark.family
    if not opened:
        kept.append(text[start:])
    return "\n".join(filter(None, kept))


def _past_opening_thought(text: str) -> str:
    """Shorten the think block that opens a text, so that no search has to read it.

    Each mark that can end the block starts with `</` or `◁`, so all that comes before the first of those is reasoning.
    """
    start = text.find(THINK.opens, 0, _OPENING_CHARS)
    if start < 0 or text[:start].strip():
        return text
    end = start = start + len(THINK.opens)
    while (end := text.find("<", end)) >= 0 and not text.startswith("/", end + 1):  # One character is found fastest.
        end += 1
    if end < 0 or text.find("◁", start, end) >= 0:
        return text
    return text[:start] + text[max(start, end - _LONGEST_LITERAL) :]  # `_is_quoted` looks back that far.


def without_reasoning(text: str, is_verbatim: bool = True) -> str:
    """Remove what is between reasoning marks, after an unclosed one, or before a lone closing one.

    In a verbatim text, such as code, an ordinary mark must open the reply, or close what the prompt opened.
    """
    text = _after_worded_reasoning(_past_opening_thought(text))
    return _outside_marks(text, is_verbatim) if _may_have_marks(text) else text


def without_end_tokens(text: str) -> str:
    """Remove the special tokens that end a text, however many there are."""
    end = len(text)
    while True:
        stop = end
        while stop and text[stop - 1].isspace():
            stop -= 1
        if not stop or text[stop - 1] not in ">][":
            return text[:end]
        tokens = list(_TOKEN.finditer(text, max(0, stop - _LONGEST_TOKEN), stop))
        if not tokens or tokens[-1].end() != stop:
            return text[:end]
        end = tokens[-1].start()


def _without_outer_tokens(text: str) -> str:
    text = without_end_tokens(text)
    start = 0
    for token in _TOKEN.finditer(text):
        if text[start : token.start()].strip() or token[0] == "<s>":  # That may be a document's root.
            break
        start = token.end()
    return text[start:]


def _gap(token: re.Match[str]) -> str:
    """Return what stands for a token, so that the texts on its two sides do not fuse."""
    return "\n" if _ENDS_TURN.search(token[0]) else " "


def without_marks(text: str, is_verbatim: bool = True) -> str:
    """Remove reasoning and special tokens. A verbatim text keeps the tokens inside it, as code may name one."""
    text = _after_worded_reasoning(_past_opening_thought(text))
    if not _may_have_marks(text):
        return text
    text = _outside_marks(text, is_verbatim)
    if not _may_have_marks(text):
        return text
    text = _without_outer_tokens(_GLM_BOX.sub("", text))
    return text if is_verbatim else _TOKEN.sub(_gap, text)


def opened_by(prompt: str) -> Family | None:
    """Return the family whose opening mark ends a prompt."""
    ending = prompt[-200:].rstrip()
    for mark in _marks(ending):
        if mark.end == len(ending) and not mark.closes:
            return mark.family
    return next((family for family in _SENTENCES if ending.endswith(family.opens) and family.closes in _LITERALS), None)


def opens_reasoning(text: str) -> bool:
    """Say whether a reply starts with an opening mark."""
    if text.startswith(THINK.opens):
        return True
    head = text[:300]
    first = next(_marks(head), None)
    if first is None:
        return _BARE_REASONING.match(head) is not None
    return not first.closes and not _TOKEN.sub("", head[: first.start]).strip()


def closes_reasoning(text: str) -> bool:
    """Say whether a reply has a closing mark."""
    return "assistantfinal" in text or (_may_have_marks(text) and any(mark.closes for mark in _marks(text)))


def closes_unopened(text: str) -> bool:
    """Say whether a reply closes reasoning that it did not open."""
    if text.startswith(THINK.opens):  # This spares most long replies a search.
        return False
    first = next(_marks(text), None) if _may_have_marks(text) else None
    return first is not None and first.closes and first.family != HARMONY
