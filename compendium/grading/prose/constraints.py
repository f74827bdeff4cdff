"""The instruction constraints of IFEval and NeMo Gym, under their ids and with their arguments' names.

Each is given the text and its arguments. A keyword is literal text, whatever its case, and may be inside a longer word
unless the constraint says otherwise.
"""

from __future__ import annotations

import json
import operator
import re
from collections.abc import Callable
from itertools import pairwise

from compendium.grading.prose.segments import language_of, parts, sentences, tokens

RELATIONS: dict[str, Callable[[int, int], bool]] = {"less than": operator.lt, "at least": operator.ge}
NEED_LANGUAGE = frozenset(
    {"language:response_language", "change_case:english_capital", "change_case:english_lowercase"}
)
_PARAGRAPHS, _RESPONSES = "***", "******"


def _count(text: str, keyword: str) -> int:
    return text.lower().count(keyword.strip().lower())


def _same(text: str, other: str) -> bool:
    return text.strip().lower() == other.strip().lower()


def _starts_with(text: str, word: str) -> bool:
    return _same(text.split(maxsplit=1)[0], word)


def _ends_with(text: str, word: str) -> bool:
    return _same(re.sub(r"\W", "", text.rsplit(maxsplit=1)[-1]), re.sub(r"\W", "", word))


def _frequency(text: str, keyword: str, frequency: int, relation: str) -> bool:
    return RELATIONS[relation](_count(text, keyword), frequency)


def _letter_frequency(text: str, letter: str, let_frequency: int, let_relation: str) -> bool:
    return _frequency(text, letter, let_frequency, let_relation)


def _forbidden_words(text: str, forbidden_words: list[str]) -> bool:
    return not any(re.search(rf"(?<!\w){re.escape(word)}(?!\w)", text, re.IGNORECASE) for word in forbidden_words)


def _no_adjacent_consecutive(text: str) -> bool:
    return all(ord(b.lower()[0]) - ord(a.lower()[0]) != 1 for a, b in pairwise(text.split()))


def _keyword_position(text: str, keyword: str, n: int, m: int) -> bool:
    return any(tokens(sentence)[m - 1 : m] == [keyword] for sentence in sentences(text)[n - 1 : n])


def _start_end(text: str) -> bool:
    found = tokens(text)
    return len(found) > 1 and _same(found[0], found[-1])


def _nth_paragraph(text: str, num_paragraphs: int, nth_paragraph: int, first_word: str) -> bool:
    paragraphs = [piece for piece in text.split("\n\n") if piece.strip()]
    if len(paragraphs) != num_paragraphs or not 1 <= nth_paragraph <= num_paragraphs:
        return False
    word = paragraphs[nth_paragraph - 1].split()[0].lstrip("'\"")
    return _same(re.split(r"[.,?!'\"]", word)[0], first_word)


def _postscript(text: str, postscript_marker: str) -> bool:
    return bool(re.search(re.sub(r"\\\.(?=.)", r"\\.\\s?", re.escape(postscript_marker.strip())), text, re.IGNORECASE))


def _bullets(text: str, num_bullets: int) -> bool:
    lines = (line.strip() for line in text.split("\n"))
    return sum(bool(re.match(r"-(?!-+$)|\*[^*]", line)) for line in lines) == num_bullets


def _highlights(text: str, num_highlights: int) -> bool:
    found = (*re.findall(r"\*([^\n*]*)\*", text), *re.findall(r"\*\*([^\n*]*)\*\*", text))
    return sum(bool(inside.strip()) for inside in found) >= num_highlights


def _sections(text: str, section_spliter: str, num_sections: int) -> bool:
    return len(re.findall(rf"{re.escape(section_spliter.strip())}\s?\d+", text)) >= num_sections


def _title(text: str) -> bool:
    return any(line.partition("<<")[2].rpartition(">>")[0].strip("<> \t") for line in text.split("\n"))


def _is_json(text: str) -> bool:
    try:
        json.loads(re.sub(r"(?i)^```(?:json)?", "", text).removesuffix("```"), parse_int=str)
    except (ValueError, RecursionError):
        return False
    return True


def _bigrams(text: str) -> bool:
    words = text.split()
    pairs = zip(words[::2], words[1::2], strict=False)
    return len(words) > 1 and all(first.startswith("<<") and second.endswith(">>") for first, second in pairs)


def _sentence_hyphens(text: str) -> bool:
    return len(sentences(text)) == 1 and not re.search(r"[.!?]-\s|\s-\w|[a-z]{2}[.!?][A-Z]", text)


def _two_responses(text: str) -> bool:
    found = parts(text, _RESPONSES)
    return len(found) == len(set(found)) == 2


def _copy(text: str, prompt_to_repeat: str) -> bool:
    return _same(text, prompt_to_repeat)


def _copies(text: str, prompt_to_repeat: str, N: int) -> bool:
    found = text.split(_RESPONSES)
    return len(found) == N and all(_same(piece, prompt_to_repeat) for piece in found)


def _repeat_phrase(text: str, phrase: str, small_n: int) -> bool:
    """Each repeat keeps the phrase's first and last word, and changes at most one between; the last changes one."""
    wanted = phrase.split()
    repeats = re.findall(rf"{re.escape(wanted[0])} .{{0,{4 * len(phrase)}}}?(?<= ){re.escape(wanted[-1])}", text)
    if len(repeats) != small_n or any(len(repeat.split()) != len(wanted) for repeat in repeats):
        return False
    changes = [sum(map(operator.ne, repeat.split(), wanted)) for repeat in repeats]
    return max(changes, default=0) == 1 == changes[-1]


def _composition(text: str, n_sent: int, n_words: int) -> bool:
    paragraphs = [sentences(paragraph) for paragraph in parts(text, _PARAGRAPHS)]
    return len(paragraphs) == 3 and all(
        len(paragraph) == n_sent and all(len(tokens(sentence)) == n_words for sentence in paragraph)
        for paragraph in paragraphs
    )


def _capital_words(text: str, capital_frequency: int, capital_relation: str) -> bool:
    return RELATIONS[capital_relation](sum(token.isupper() for token in tokens(text)), capital_frequency)


def _one_of(word: str | list[str]) -> str:
    return word if isinstance(word, str) else word[0]


CONSTRAINTS: dict[str, Callable[..., bool]] = {
    "keywords:existence": lambda text, keywords: all(_count(text, keyword) for keyword in keywords),
    "keywords:frequency": _frequency,
    "keywords:word_count_different_numbers": _frequency,
    "keywords:word_once": lambda text, keyword: _count(text, keyword) == 1,
    "keywords:forbidden_words": _forbidden_words,
    "keywords:exclude_word_harder": lambda text, keyword: f" {keyword.strip()} " not in text,
    "keywords:letter_frequency": _letter_frequency,
    "keywords:no_adjacent_consecutive": _no_adjacent_consecutive,
    "keywords:palindrome": lambda text: any(word == word[::-1] for word in text.split()),
    "keywords:keyword_specific_position": _keyword_position,
    "keywords:start_end": _start_end,
    "length_constraints:number_words": lambda text, num_words, relation: RELATIONS[relation](
        len(re.findall(r"\w+", text)), num_words
    ),
    "length_constraints:number_sentences": lambda text, num_sentences, relation: RELATIONS[relation](
        len(sentences(text)), num_sentences
    ),
    "length_constraints:number_paragraphs": lambda text, num_paragraphs: (
        len(parts(text, _PARAGRAPHS)) == num_paragraphs
    ),
    "length_constraints:nth_paragraph_first_word": _nth_paragraph,
    "paragraphs:paragraphs": lambda text: len(parts(text, _PARAGRAPHS)) == 2,
    "paragraphs:paragraphs2": lambda text: len(parts(text, "\n\n")) == 2,
    "detectable_content:number_placeholders": lambda text, num_placeholders: (
        len(re.findall(r"\[[^\[\]\n]*\]", text)) >= num_placeholders
    ),
    "detectable_content:postscript": _postscript,
    "detectable_format:number_bullet_lists": _bullets,
    "detectable_format:number_highlighted_sections": _highlights,
    "detectable_format:multiple_sections": _sections,
    "detectable_format:title": _title,
    "detectable_format:json_format": _is_json,
    "detectable_format:constrained_response": lambda text: bool(re.search(r"My answer is (?:yes|no|maybe)\.", text)),
    "detectable_format:square_brackets": lambda text: all(word[0] + word[-1] == "[]" for word in text.split()),
    "detectable_format:bigram_wrapping": _bigrams,
    "detectable_format:sentence_hyphens": _sentence_hyphens,
    "first_word:first_word_answer": lambda text, first_word: _starts_with(text, first_word),
    "first_word:first_word_sent": lambda text, first_word: all(
        _starts_with(one, first_word) for one in sentences(text)
    ),
    "last_word:last_word_answer": lambda text, last_word: _ends_with(text, last_word),
    "last_word:last_word_sent": lambda text, last_word: all(_ends_with(one, last_word) for one in sentences(text)),
    "startend:end_checker": lambda text, end_phrase: text.strip('"').lower().endswith(end_phrase.strip().lower()),
    "startend:quotation": lambda text: len(text) > 1 and text[0] == text[-1] == '"',
    "combination:two_responses": _two_responses,
    "combination:repeat_prompt": lambda text, prompt_to_repeat: text.lower().startswith(
        prompt_to_repeat.strip().lower()
    ),
    "copy:copy": _copy,
    "copy:copying_simple": _copy,
    "copy:copying_multiple": _copies,
    "copy:repeat_phrase": _repeat_phrase,
    "new:copy_span_idx": lambda text, prompt_to_repeat, n_start, n_end: _same(text, prompt_to_repeat[n_start:n_end]),
    "count:lowercase_counting": lambda text, N: len(re.findall(r"\b[a-z]+\b", text)) <= N,
    "count:count_unique": lambda text: len(found := tokens(text)) == len(set(found)),
    "count:count_increment_word": lambda text, keyword1, keyword2: (
        (_count(text, _one_of(keyword1)), _count(text, _one_of(keyword2))) == (1, 2)
    ),
    "count:counting_composition": _composition,
    "letters:letter_counting": lambda text, N, relation: RELATIONS[relation](len(re.findall("[A-Za-z]", text)), N),
    "letters:letter_counting2": _letter_frequency,
    "change_case:english_capital": lambda text: text.isupper() and language_of(text) == "en",
    "change_case:english_lowercase": lambda text: text.islower() and language_of(text) == "en",
    "change_case:capital_word_frequency": _capital_words,
    "language:response_language": lambda text, language: language_of(text) == language.partition("-")[0],
    "punctuation:no_comma": lambda text: "," not in text,
    "punctuation:punctuation_dot": lambda text: "." not in text,
    "punctuation:punctuation_exclamation": lambda text: "!" not in text,
}
