"""One option out of several, named by its letter, its text or both. Naming two is a hedge, unless both are right."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise, product
from string import ascii_uppercase
from typing import ClassVar

from compendium.grading.context import Context
from compendium.grading.markup import (
    ABSTENTION,
    DISBELIEF,
    HEDGE,
    MAX_ANSWER_CHARS,
    NEGATION,
    RETRACTION,
    after_label,
    fold,
    split_remark,
    undress,
)
from compendium.grading.one_number import NotOneNumber, read_number
from compendium.grading.translation import in_english, is_unreadable
from compendium.grading.verdict import CANNOT_TELL, Verdict, judged
from compendium.grading.verifiers.text import trim

LETTERS = (*ascii_uppercase, *map("".join, product(ascii_uppercase, repeat=2)))
"""The options' labels: A to Z, and then AA to ZZ."""

_LEADING = re.compile(r"(?:(?i:option|choice|letter) )?[(\[]?([A-Z]{2}|[A-Za-z])(?:[)\].:,]+ ?(?:- )?| - | |$)(.*)")
_LETTER = re.compile(
    r"(?<![\w'°^\\])(?<!\w[-.])([A-Z]{1,2})(?![\w'+#]|[-.][a-z]|\.[A-Z]\.)"
    r"|(?<!\w)\(([a-z])\)|\b(?i:option|choice|letter) ([a-z])\b"
)
# "A" and "I" are words too. They are letters where the next word could not follow the article or the pronoun.
_WORD_FOLLOWS = re.compile(r" (?!(?:or|and|is|was|because|since|as|but|seems|looks|fits|best|not)\b)[a-z0-9]")
_PRONOUN_FOLLOWS = re.compile(r" (?!(?:or|and|is|because|since|as|but)\b)[a-z]|—|-|…|\.\.\.")
_DENIED_BEFORE = re.compile(
    rf"(?:{NEGATION}|{DISBELIEF}|\b(?:rather than|instead of|unlike|rules? out|eliminates?|rejects?|excludes?|discard"
    r"|(?:everything|anything|all|any) but|(?:other|more) than))"
    r"(?: (?:option|choice|an?|the))?[ (\"']*$",
    re.IGNORECASE,
)
_DENIED_AFTER = re.compile(
    r"[)\"']* (?:is (?:not|wrong|incorrect|false|too|close)|isn't|cannot|can't"
    r"|(?:is|can be) (?:ruled out|eliminated))\b",
    re.I,
)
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
_AND = re.compile(r",? (?:and|&) |, ")
# A letter is offered only in one of these frames. Elsewhere it may be a variable, or the object of any verb.
_PICKS = re.compile(
    r"(?:\b(?:is|are|was|be|choose|chose|pick|select|say|(?:go|going) (?:with|for)|answer|so|thus|hence|therefore)|'s)"
    r"(?: (?:option|choice))?[ (]*$",
    re.IGNORECASE,
)
_OFFERS = re.compile(
    r"(?:[-(\[—→⇒>]|\b(?:option|choice|letter|answer|chose|(?:go|going) (?:with|for)|match(?:es)?|gives?"
    r"|leaves|get|guess"
    r"|(?:corresponds?|corresponding|points?|leads?) to|think|believe|choosing|selecting|correct|be \w+ly|is \w+ly"
    r"|indeed|therefore|then|only|vote for|is (?:la|el|le|il|die|a))) ?[\"']?$",
    re.IGNORECASE,
)
_ENDORSED = re.compile(
    r"[)\"']*(?: option)? (?:(?:is|are|seems|looks) )?(?:the )?(?:\w+ly |most )?"
    r"(?:correct|right|true|best|answer|valid|fits|works|matches|possible|plausible)\b",
    re.IGNORECASE,
)
_ALSO = re.compile(r"\b(?:also|both|too|as well|equally)\b", re.IGNORECASE)
_LIST_FRAME = re.compile(
    r"^(?:(?:so|thus|therefore),? )?(?:(?:the )?(?:correct |right )?(?:options|choices|statements|ones) are:? "
    r"|I (?:choose|pick|select) |is )|(?: option)?(?: are| is)?(?: both| all)? (?:correct|right|true)$",
    re.IGNORECASE,
)
_LIST_GAP = re.compile(r"""(?:[ ()\[\]{}.:,;&+"']|\b(?:and|both|options?|choices?)\b)*""", re.IGNORECASE)
# These Cyrillic capitals look like Latin ones. Before a word in lower case, they are words themselves.
_LATIN = dict(zip("АВСЕН", "ABCEH", strict=True))
_CYRILLIC_LETTER = re.compile(r"(?<=\w )[АВСЕН](?!\w)|(?<!\w)[АВСЕН](?!\w| [а-я\d])")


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


def _is_offered(text: str, letter: _Mention) -> bool:
    start = max(0, letter.start - 40)
    is_led_to = _OPENS.search(text, start, letter.start) or _OFFERS.search(text, start, letter.start)
    return bool(is_led_to or _ENDORSED.match(text, letter.end) or text[letter.end : letter.end + 1] == ")")


def _in_sentence(text: str, options: dict[str, str]) -> set[str]:
    named = _option_mentions(text, options)
    letters, named = _asserted(text, _letter_mentions(text, options, named)), _asserted(text, named)
    if RETRACTION.search(text) or text.endswith(":"):
        return set()
    if len({mention.letter for mention in letters}) == 1 and not any(_is_offered(text, m) for m in letters):
        letters = [m for m in letters if any(other.letter == m.letter for other in named)]
        if not letters:
            return set()
    if not letters and len({mention.letter for mention in named}) < 2:
        if by_value := _by_value(text, options):
            return by_value
        if not any(_OPENS.search(text, max(0, m.start - 40), m.start) and _CLOSES.match(text, m.end) for m in named):
            return set()
    if len({mention.letter for mention in letters}) == 1:
        # An explanation may speak of other options. Only a text set right beside the letter is offered with it.
        first, last = letters[0], letters[-1]
        own = [mention for mention in named if mention.letter == first.letter]
        named = [
            other
            for other in named
            if other.letter == first.letter
            or _OR_BEFORE.search(text, max(0, other.start - 30), other.start)
            or (other.end >= len(text) - 1 and any(_AND.fullmatch(text, m.end, other.start) for m in own))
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
    if bare in options or (_is_letter(bare) and bare.upper() in options):
        return {bare.upper()}
    same = {letter for letter, option in options.items() if option == bare}
    same = same or {letter for letter, option in options.items() if option.casefold() == bare.casefold()}
    if same:
        return same
    if bare.isascii() and bare.upper() in options:
        return {bare.upper()}
    if (lead := _LEADING.fullmatch(text)) and (letter := lead[1].upper()) in options:
        rest = trim(lead[2]).casefold()
        if not rest.strip(".") or rest == options[letter].casefold():
            return {letter}
    return None


def _opening_list(text: str, letters: list[_Mention], texts: list[_Mention]) -> set[str]:
    """Return the options that `text` opens by listing. An option such as "The Nile" begins just as a remark does."""
    listed: list[_Mention] = []
    end = 0
    for mention in sorted(letters + texts, key=lambda mention: mention.start):
        if not _LIST_GAP.fullmatch(text, end, mention.start):
            break
        listed.append(mention)
        end = mention.end
    if _LIST_GAP.fullmatch(text, end):
        return {mention.letter for mention in listed}
    # The rest may say something of the last options, as in "B and C are wrong". A letter with its text is an item.
    return {two.letter for one, two in pairwise(listed[:-1]) if one.letter == two.letter and two in texts}


def _before_remark(text: str, options: dict[str, str]) -> set[str] | None:
    """Return the option that `text` opens with, if the rest is a remark that offers no other."""
    stated, remark = split_remark(text)
    named = _outright(stated, options) if remark else None
    if named is None:
        return None
    texts = _option_mentions(remark, options)
    letters = _letter_mentions(remark, options, texts)
    if _opening_list(remark, letters, texts) - named:
        return None
    for other in letters + texts:
        is_offered = _PICKS.search(remark, 0, other.start) or _ENDORSED.match(remark, other.end)
        if other.letter not in named and is_offered:
            return None
    return named


def _listed(text: str, options: dict[str, str]) -> set[str] | None:
    """Return the options of a text that lists some and says nothing else: "A, C", "AC" or "oak and (C) ash"."""
    text = _LIST_FRAME.sub("", trim(text))
    if len(options) <= 26 and len(set(text)) == len(text) > 0 and set(text) <= set(options):
        return set(text)
    if re.fullmatch(r"[a-z](?:(?:, ?| and |, and )[a-z])+", text):
        text = text.upper()
    texts = _option_mentions(text, options)
    letters = _letter_mentions(text, options, texts)
    mentions = sorted(letters + texts, key=lambda mention: mention.start)
    edges = [0, *(at for mention in mentions for at in (mention.start, mention.end)), len(text)]
    gaps = [text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)]
    if not mentions or not all(map(_LIST_GAP.fullmatch, gaps)):
        return None
    # In "A. elm" the letter and the text are of two options, and that is no list of both.
    letter_set = set(letters)
    for gap, (one, other) in zip(gaps[1:], pairwise(mentions), strict=False):
        if (
            one in letter_set
            and other not in letter_set
            and one.letter != other.letter
            and not re.search("[,;&]|and", gap)
        ):
            return None
    return {mention.letter for mention in mentions}


def _why_not(text: str, named: set[str], options: dict[str, str]) -> str:
    """Return the reason for an answer that does not name one option."""
    if named:
        is_plain = "or" in named or HEDGE.search(text) or _ALSO.search(text) or len(text.split()) <= 8
        return "several_choices" if is_plain or _listed(after_label(text) or text, options) else CANNOT_TELL
    stated = trim(after_label(text) or text)
    texts = _option_mentions(text, options)
    mentions = _letter_mentions(text, options, texts) + texts
    is_denied = mentions and not _asserted(text, mentions)
    is_other_number = _BARE_NUMBER.fullmatch(stated) and all(map(_BARE_NUMBER.fullmatch, options.values()))
    is_taken_back = ABSTENTION.search(text) or RETRACTION.search(text)
    is_wrong = is_denied or is_other_number or is_taken_back or _is_letter(stated) or not re.search(r"\w", stated)
    return "not_a_choice" if is_wrong else CANNOT_TELL


def _one_option(text: str, options: dict[str, str]) -> set[str]:
    # "A: Pacific" is option A with its text, so the whole line is tried before "A:" is taken for a label.
    named = _outright(text, options)
    if named is None and (labelled := after_label(text)):
        named = _outright(labelled, options) or _before_remark(labelled, options) or _in_sentence(labelled, options)
    return named or _before_remark(text, options) or _in_sentence(text, options)


def _every_option(text: str, options: dict[str, str]) -> set[str] | None:
    for part in filter(None, (text, after_label(text))):
        stated, remark = split_remark(part)
        if _ENDORSED.search(remark):
            continue
        if named := _outright(stated, options) or _listed(stated, options):
            return named
    return None


def letters_of(expected: str) -> list[str]:
    """Return the letters in a `choice` gold, which has several where all of them must be named."""
    return [letter.strip() for letter in expected.split(",")]


def join_letters(letters: Iterable[str]) -> str:
    """Return the one spelling of a set of options, as a gold and as a vote."""
    return ", ".join(sorted(letters, key=lambda letter: (len(letter), letter)))


@dataclass(frozen=True)
class Choice:
    expected: str
    """The right option's letter. With several, as in `A, C`, an answer must name all of them and no other."""
    options: tuple[str, ...]
    """The options' texts, lettered from A. After Z come AA, AB and so on."""
    also: tuple[str, ...] = ()
    """The letters of other options that are as right."""

    version: ClassVar[int] = 1

    def __post_init__(self) -> None:
        if not 2 <= len(self.options) <= len(LETTERS):
            raise ValueError(f"a question needs 2 to {len(LETTERS)} options, not {len(self.options)}")
        letters = LETTERS[: len(self.options)]
        if self.expected not in letters:
            wanted = letters_of(self.expected)
            if not 2 <= len(wanted) == len(set(wanted).intersection(letters)):
                raise ValueError(f"{self.expected[:80]!r} is not one of the letters A to {letters[-1]}")
            if self.also:
                raise ValueError("`also` is for a question with one expected letter")
        if not all(map(fold, self.options)):
            raise ValueError("an option is empty")

    def verify(self, answer: str, context: Context) -> Verdict:
        if len(answer) > MAX_ANSWER_CHARS:
            return judged(False, wrong="answer_too_long")
        if answer in LETTERS[: len(self.options)]:
            return judged(answer == self.expected or answer in self.also, answer)
        options = {k: trim(undress(text) or fold(text)) for k, text in zip(LETTERS, self.options, strict=False)}
        text = undress(answer)
        wants_several = "," in self.expected
        named = _outright(text, options)
        if named is None:
            if is_unreadable(text, context.question, " ".join(options.values())):
                return judged(False, wrong=CANNOT_TELL)
            kept = [option for option in options.values() if not _is_letter(option)]
            if not text.isascii():
                text = _CYRILLIC_LETTER.sub(lambda letter: letter[0] if letter[0] in kept else _LATIN[letter[0]], text)
            text = in_english(text, context.question, kept=kept)
            named = _every_option(text, options) if wants_several else _one_option(text, options)
        if wants_several:
            if named is None:
                is_wrong = (
                    HEDGE.search(text) or ABSTENTION.search(text) or re.match(NEGATION, after_label(text) or text)
                )
                return judged(False, wrong="not_a_choice" if is_wrong else CANNOT_TELL)
            return judged(named == set(letters_of(self.expected)), join_letters(named))
        if named is None or len(named) != 1:
            return judged(False, wrong=_why_not(text, named or set(), options))
        (letter,) = named
        return judged(letter == self.expected or letter in self.also, letter)
