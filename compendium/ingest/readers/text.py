"""Opens a text file in the character set that it was saved in, or says that this cannot be told."""

import codecs
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from compendium.errors import CompendiumError
from compendium.ingest.readers.rows import MAX_ROW_CHARS
from compendium.ingest.sources import SourceFile

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_SAMPLE_CHARS = 200_000
_UNDECODED = re.compile("[\udc80-\udcff]")
# What other code pages look like when read as Windows-1252: runs of accents, and signs or capitals inside words.
_NOT_WESTERN = re.compile(
    "[\udc80-\udcff]|[À-ÖØ-öø-ÿ]{3}|[^\\x00-\\x7f\xa0]{5}|[a-z][À-ÖØ-ÞŽŠŒŸ]|[ŽŸƒˆ˜¤¦¨¯¸]"
    "|[a-zà-ÿ][¡-¬®-³µ¶¹-¿†‡‰‹›‚„][a-zà-ÿ]|[a-zà-ÿ]{3}[³¹±¶¼¾¿]"
)


def _detect(file: SourceFile) -> str:
    with file.open() as stream:
        head = stream.read(4096)
    for mark, charset in _MARKS:
        if head.startswith(mark):
            return charset
    if head.count(0) > len(head) // 4:
        return "utf-16-le" if head[1::2].count(0) > head[::2].count(0) else "utf-16-be"
    valid = invalid = 0
    sample = ""
    with file.open() as stream:
        text = io.TextIOWrapper(stream, "utf-8", "surrogateescape")
        while valid + invalid < _SAMPLE_CHARS and (chunk := text.read(1 << 20)):
            if not chunk.isascii():
                bad = len(_UNDECODED.findall(chunk))
                valid, invalid = valid + len(chunk) - len(chunk.encode("ascii", "ignore")) - bad, invalid + bad
                sample += chunk if bad and len(sample) < _SAMPLE_CHARS else ""
    if valid >= invalid:
        return "utf-8"  # A few damaged rows in it are rejected one by one.
    western = sample.encode(errors="surrogateescape").decode("cp1252", "surrogateescape")
    if valid or _NOT_WESTERN.search(western):
        raise CompendiumError(
            f"{file} is not UTF-8, and its character set cannot be told. "
            "Save it as UTF-8, or name its encoding: --charset cp1250, cp1251, gbk, shift_jis, mac_roman, …"
        )
    file.note("not UTF-8, so read as Windows-1252; give --charset if its accents look wrong")
    return "cp1252"


@contextmanager
def open_text(file: SourceFile, charset: str | None) -> Iterator[IO[str]]:
    """Line ends of every kind come out as line feeds, and bytes that do not decode as lone surrogates."""
    charset = charset or _detect(file)
    with file.open() as stream:
        try:
            text = io.TextIOWrapper(stream, charset, "surrogateescape")
        except LookupError:
            raise CompendiumError(f"--charset {charset} is not known. Try utf-8, cp1252, gbk or shift_jis.") from None
        try:
            yield text
        except UnicodeError as error:
            raise CompendiumError(
                f"{file} is not valid {charset} ({error}). Save it as UTF-8, or give --charset."
            ) from None


def lines(file: SourceFile, text: IO[str]) -> Iterator[tuple[int, str]]:
    """Numbered from 1. Only a line feed ends a line: U+2028 and its like are text."""
    for number, line in enumerate(iter(lambda: text.readline(MAX_ROW_CHARS + 1), ""), 1):
        if len(line) > MAX_ROW_CHARS:
            raise CompendiumError(
                f"{file}, line {number}: longer than the limit of {MAX_ROW_CHARS >> 20} MB. Remove it."
            )
        yield number, line.removeprefix("\ufeff")


def is_fence(line: str) -> bool:
    """A code fence, as around a table copied from a chat."""
    return line.startswith("```") and re.fullmatch(r"```\w*\s*", line) is not None
