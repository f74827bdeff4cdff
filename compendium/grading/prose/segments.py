"""Splits text into sentences, tokens and paragraphs by rule, so that nothing has to be downloaded."""

from __future__ import annotations

import os
import re
import threading
from functools import cache
from typing import Any

_SENTENCE_END = re.compile(r"[.!?。！？।؟]{1,20}[\"'”’)\]*_]{0,5}(?:\s+|(?<=[。！？]))")
_LAST_WORD = re.compile(r"[\w.]*$")
_NEVER_LAST = frozenset({"mr", "mrs", "ms", "dr", "prof", "st", "mt", "vs", "e.g", "i.e", "fig", "gen", "sen", "rev"})
_SELDOM_LAST = re.compile(r"(?i)(?:[a-z]\.)+[a-z]|etc|inc|ltd|co|corp|jr|sr|\d+")
_OPENERS = re.compile(r"(?:The|This|That|These|It|He|She|They|We|You|I|In|But|However|And|So|A|An|If|When)\b")
# As in the Penn Treebank: hyphens stay inside a word, and "don't" is "do" and "n't".
_TOKEN = re.compile(r"(?i)\w+?(?=n't\b)|n't\b|'(?:s|re|ve|ll|d|m)\b|\w+(?:(?:[-./]|(?<=\d)[,:](?=\d))\w+)*|\.{3}|--|\S")
_loading = threading.Lock()


def _ends_sentence(text: str, end: re.Match[str]) -> bool:
    if not end[0].startswith("."):
        return True
    word = (_LAST_WORD.search(text, max(0, end.start() - 20), end.start()) or [""])[0]
    following = text[end.end() : end.end() + 10]
    if word.lower() in _NEVER_LAST:
        return False
    if word.isdecimal():  # A list's number is no sentence.
        line = text[max(0, end.start() - 12) : end.start()].rpartition("\n")[2]
        return line.strip() != word and not following[:1].islower()
    if end[0].startswith("..") or _SELDOM_LAST.fullmatch(word) or (len(word) == 1 and word.isupper()):
        return "\n" in end[0] or bool(_OPENERS.match(following))
    return True


def sentences(text: str) -> list[str]:
    ends = [end.end() for end in _SENTENCE_END.finditer(text) if _ends_sentence(text, end)]
    pieces = (text[start:end].strip() for start, end in zip([0, *ends], [*ends, len(text)], strict=True))
    return [piece for piece in pieces if piece]


def tokens(text: str) -> list[str]:
    """Words and punctuation marks."""
    return [token for chunk in text.split() for token in ([chunk] if len(chunk) > 200 else _TOKEN.findall(chunk))]


def parts(text: str, divider: str) -> list[str]:
    """The pieces between dividers, or none if an inner one is blank."""
    pieces = [piece.strip() for piece in text.split(divider)]
    return [piece for piece in pieces if piece] if all(pieces[1:-1]) else []


def _detectors() -> Any:
    with _loading:  # Or every thread that asks at once would load them.
        return _load_detectors()


@cache
def _load_detectors() -> Any:
    from langdetect.detector_factory import PROFILES_DIRECTORY, DetectorFactory

    profiles = []
    for name in sorted(os.listdir(PROFILES_DIRECTORY)):  # The library's own order is the file system's.
        with open(os.path.join(PROFILES_DIRECTORY, name), encoding="utf-8") as file:
            profiles.append(file.read())
    factory = DetectorFactory()
    factory.load_json_profile(profiles)
    factory.set_seed(0)
    return factory


def languages() -> set[str]:
    return {name.partition("-")[0] for name in _detectors().get_lang_list()}


def language_of(text: str) -> str | None:
    """An ISO 639-1 code; None for a text with no letters."""
    from langdetect import LangDetectException

    detector = _detectors().create()
    detector.append(text[:10_000].lower())  # It passes over words in capitals.
    try:
        return str(detector.detect()).partition("-")[0]
    except LangDetectException:
        return None
