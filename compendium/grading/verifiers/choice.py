"""One option out of several, named by its letter, its text or both. Naming two is a hedge."""

from __future__ import annotations

import re
from dataclasses import dataclass
from string import ascii_uppercase
from typing import ClassVar

from compendium.grading.context import Context
from compendium.grading.markup import DISBELIEF, MAX_ANSWER_CHARS, NEGATION, after_label, fold, undress
from compendium.grading.verdict import Verdict, judged
from compendium.grading.verifiers.number import NotOneNumber, read_number
from compendium.grading.verifiers.text import trim

LETTERS = ascii_uppercase

_LEADING = re.compile(r"(?:(?i:option|choice|letter) )?[(\[]?([A-Za-z])(?:[)\].:,]+ ?(?:- )?| - | |$)(.*)")
_LETTER = re.compile(
    r"(?<![\w'°^\\])(?<!\w[-.])([A-Z])(?![\w'+#]|[-.][a-z]|\.[A-Z]\.)"
    r"|(?<!\w)\(([a-z])\)|\b(?i:option|choice|letter) ([a-z])\b"
)
# "A" and "I" are words too. They are letters where the next word could not follow the article or the pronoun.
_WORD_FOLLOWS = re.compile(r" (?!(?:or|and|is|was|because|since|as|but|seems|looks|fits|best|not)\b)[a-z0-9]")
_PRONOUN_FOLLOWS = re.compile(r" (?!(?:or|and|is|because|since|as|but)\b)[a-z]")
_DENIED_BEFORE = re.compile(
    rf"(?:{NEGATION}|{DISBELIEF}|\b(?:rather than|instead of|unlike|rules? out|eliminates?))"
    r"(?: (?:option|choice|an?|the))?[ (\"']*$",
    re.IGNORECASE,
)
_DENIED_AFTER = re.compile(
    r"[)\"']* (?:is (?:not|wrong|incorrect|false|too|close)|isn't|cannot|can't"
    r"|(?:is|can be) (?:ruled out|eliminated))\b",
    re.I,
)
_RETRACTION = re.compile(r"[.,;!] (?:(?:but|no),? )?(?:actually|wait|on second thoughts?)\b", re.IGNORECASE)
# An option's text is offered only where it is the whole of a subject or a predicate: "West Virginia" is not "Virginia".
_OPENS = re.compile(
    r"(?:^|[,;:.=]|(?<!\w)\(|(?:\b(?:is|are|was|were|be|equals?|choose|pick|select|say|go with|so|thus|hence|therefore)"
    r"|'s) )(?: ?(?:the|an?|probably|clearly|definitely|most likely|called|in) )* ?[\"']?$",
    re.IGNORECASE,
)
_CLOSES = re.compile(r"[\"')]*(?:$|[,;:.!](?: |$)| [(-]| (?:is|are|was|were|has|have|because|since|as|which)\b)")
_OR_BEFORE = re.compile(r"(?:\bor(?: maybe| perhaps| possibly)?(?: option| choice)?|/)[ (\"']*$", re.IGNORECASE)
_OR_AFTER = re.compile(r"[)\"',.]* ?\(?(?:or\b|/|maybe\b|perhaps\b|possibly\b)|(?:,| and)? (?-i:[a-z])\.?$", re.I)
_BARE_NUMBER = re.compile(r"-?(?:[1-9][\d,]*|0)(?:[./]\d+)?")
_BESIDE = re.compile(r"[ ()\[\].:,&-]*(?:and )?")


@dataclass(frozen=True)
class _Mention:
    letter: str
    start: int
    end: int


def _option_mentions(text: str, options: dict[str, str]) -> list[_Mention]:
    """Where whole option texts stand in `text`; a longer option hides those inside it."""
    by_text = {option.lower(): letter for letter, option in options.items() if not _is_letter(option)}
    if not by_text:
        return []
    choices = "|".join(map(re.escape, sorted(by_text, key=len, reverse=True)))
    hits = re.finditer(rf"(?<![\w/-])(?<!\d[.,])(?:{choices})(?![\w/]|[.,]\d|-\w)", text, re.IGNORECASE)
    by_text |= {option: letter for letter, option in options.items()}  # CO is not Co.
    letters = ((by_text.get(hit[0]) or by_text.get(hit[0].lower()), hit.span()) for hit in hits)
    return [_Mention(letter, *span) for letter, span in letters if letter]


def _is_letter(text: str) -> bool:
    return len(text) == 1 and text.upper() in LETTERS


def _letter_mentions(text: str, options: dict[str, str], inside: list[_Mention]) -> list[_Mention]:
    covered = {at for mention in inside for at in range(mention.start, mention.end)}
    found = []
    for hit in _LETTER.finditer(text):
        group = hit.lastindex or 1
        letter, (start, end) = hit[group].upper(), hit.span(group)
        starts_sentence = not text[max(0, start - 3) : start].strip(" \"'(") or text[start - 2 : start - 1] in ".:!?)"
        is_word = (hit[1] == "A" and starts_sentence and _WORD_FOLLOWS.match(text, end)) or (
            hit[1] == "I" and _PRONOUN_FOLLOWS.match(text, end)
        )
        # Among options such as "Vitamin A", "Vitamin C" is a name, even if no option has it.
        noun = text[max(0, start - 30) : start].lower().split()[-1:]
        is_word = is_word or (
            hit[1]
            and any(
                option.lower().split()[-2:-1] == noun != ["and"] and _is_letter(option.rpartition(" ")[2])
                for option in options.values()
                if noun
            )
        )
        if letter in options and start not in covered and not is_word:
            found.append(_Mention(letter, start, end))
    return found


def _asserted(text: str, mentions: list[_Mention]) -> list[_Mention]:
    return [
        mention
        for mention in mentions
        if not _DENIED_BEFORE.search(text, max(0, mention.start - 50), mention.start)
        and not _DENIED_AFTER.match(text, mention.end)
    ]


def _by_value(text: str, options: dict[str, str]) -> set[str]:
    """The options that are bare numbers, and have the one value that `text` gives."""
    try:
        value = read_number(text)
        return {k for k, option in options.items() if _BARE_NUMBER.fullmatch(option) and read_number(option) == value}
    except NotOneNumber:
        return set()


def _in_sentence(text: str, options: dict[str, str]) -> set[str]:
    named = _option_mentions(text, options)
    letters, named = _asserted(text, _letter_mentions(text, options, named)), _asserted(text, named)
    if _RETRACTION.search(text) or text.endswith(":"):
        return set()
    if not letters and len({mention.letter for mention in named}) < 2:
        if by_value := _by_value(text, options):
            return by_value
        if not any(_OPENS.search(text, max(0, m.start - 40), m.start) and _CLOSES.match(text, m.end) for m in named):
            return set()
    if len({mention.letter for mention in letters}) == 1:
        # An explanation may speak of other options. Only a text set right beside the letter is offered with it.
        first, last = letters[0], letters[-1]
        named = [
            other
            for other in named
            if other.letter == first.letter
            or _OR_BEFORE.search(text, max(0, other.start - 30), other.start)
            or any(other.start >= m.end and _BESIDE.fullmatch(text, m.end, other.start) for m in (first, last))
            or any(other.end <= m.start and _BESIDE.fullmatch(text, other.end, m.start) for m in (first, last))
        ]
    mentions = letters + named
    hedged = any(
        _OR_BEFORE.search(text, max(0, m.start - 30), m.start) or _OR_AFTER.match(text, m.end) for m in mentions
    )
    return {mention.letter for mention in mentions} | ({"or"} if hedged else set())


def _outright(text: str, options: dict[str, str]) -> set[str] | None:
    """The option that `text` names and says nothing more about."""
    bare = trim(text)
    if _is_letter(bare) and bare.upper() in options:
        return {bare.upper()}
    same = {letter for letter, option in options.items() if option == bare}
    same = same or {letter for letter, option in options.items() if option.casefold() == bare.casefold()}
    if same:
        return same
    if (lead := _LEADING.fullmatch(text)) and (letter := lead[1].upper()) in options:
        rest = trim(lead[2]).casefold()
        if not rest.strip(".") or rest == options[letter].casefold():
            return {letter}
    return None


@dataclass(frozen=True)
class Choice:
    expected: str
    """The right option's letter."""
    options: tuple[str, ...]
    """The options' texts, lettered from A."""
    also: tuple[str, ...] = ()
    """The letters of other options that are as right."""

    version: ClassVar[int] = 1

    def __post_init__(self) -> None:
        if not 2 <= len(self.options) <= len(LETTERS):
            raise ValueError(f"a question needs 2 to {len(LETTERS)} options, not {len(self.options)}")
        if self.expected not in tuple(LETTERS[: len(self.options)]):
            raise ValueError(f"{self.expected[:80]!r} is not one of the letters A to {LETTERS[len(self.options) - 1]}")
        if not all(map(fold, self.options)):
            raise ValueError("an option is empty")

    def verify(self, answer: str, context: Context) -> Verdict:
        if len(answer) > MAX_ANSWER_CHARS:
            return judged(False, wrong="answer_too_long")
        if answer in tuple(LETTERS[: len(self.options)]):
            return judged(answer == self.expected or answer in self.also, answer)
        options = {k: trim(undress(text) or fold(text)) for k, text in zip(LETTERS, self.options, strict=False)}
        text = undress(answer)
        # "A: Pacific" is option A with its text, so the whole line is tried before "A:" is taken for a label.
        named = _outright(text, options)
        if named is None and (labelled := after_label(text)):
            named = _outright(labelled, options) or _in_sentence(labelled, options) or None
        if named is None:
            named = _in_sentence(text, options)
        if len(named) != 1:
            return judged(False, wrong="several_choices" if named else "not_a_choice")
        (letter,) = named
        return judged(letter == self.expected or letter in self.also, letter)
