"""Reads a tar archive that cannot be trusted, in memory.

tarfile alone takes a damaged header for the end, believes any size, and in some Pythons parses an extended header in
time that grows as the square of its length.
"""

from __future__ import annotations

import io
import re
import tarfile
from collections.abc import Iterator
from typing import Any

_DAMAGED = "a header is damaged"
_EXTENDED = (tarfile.XHDTYPE, tarfile.XGLTYPE, tarfile.SOLARIS_XHDTYPE)
_RECORD = re.compile(rb"(\d{1,6}) [^=\n]+=")
_MORE_DIGITS_THAN_A_NAME = re.compile(rb"(?<!\d)\d{256,}")
_LONGEST_HEADER, _LONGEST_TARGET, _MOST_SHARED_FIELDS = 1 << 20, 4096, 64


def _check_records(body: bytes) -> None:
    at = 0
    while at < len(body):
        record = _RECORD.match(body, at)
        if not record or (at := at + int(record[1])) <= record.end() or body[at - 1 : at] != b"\n":
            raise ValueError(_DAMAGED)


class _Archive(tarfile.TarFile):
    digits_left = 1 << 16
    """In long runs, which are the slowest to parse. Only a link's target has a right to one."""


class _Member(tarfile.TarInfo):
    def _proc_member(self, archive: Any) -> Any:
        """tarfile's hook for subclasses. It sees each header, extended ones too."""
        if self.size < 0 or len(archive.pax_headers) > _MOST_SHARED_FIELDS:
            raise ValueError(_DAMAGED)
        if self.type in _EXTENDED:
            if self.size > _LONGEST_HEADER:
                raise ValueError("a header is over 1 MiB")
            start, padded = self.offset + tarfile.BLOCKSIZE, self.size + -self.size % tarfile.BLOCKSIZE
            _check_records(body := archive.fileobj.getvalue()[start : start + padded].rstrip(b"\0"))
            for run in _MORE_DIGITS_THAN_A_NAME.findall(body):
                archive.digits_left -= len(run)
                if len(run) > _LONGEST_TARGET or archive.digits_left < 0:
                    raise ValueError(_DAMAGED)
        return super()._proc_member(archive)  # type: ignore[misc]


def members_of(data: bytes) -> Iterator[tuple[tarfile.TarInfo, bytes]]:
    """Each with its contents. Raises `ValueError`, at the latest after the last one."""
    try:
        with _Archive.open(fileobj=io.BytesIO(data), mode="r:", tarinfo=_Member) as archive:
            for member in archive:
                if member.size < 0 or not abs(member.mtime) < 1 << 63:
                    raise ValueError(_DAMAGED)
                if member.issparse():
                    raise ValueError(f"{member.name[:80]!r} is stored as a sparse file")
                size = member.size if member.isreg() else 0
                if member.offset_data + size > len(data):
                    raise ValueError("it is cut short")
                yield member, data[member.offset_data : member.offset_data + size]
            if len(end := data[archive.offset :]) < tarfile.BLOCKSIZE:
                raise ValueError("it is cut short")
            if end.strip(b"\0"):
                raise ValueError(_DAMAGED)
    except (tarfile.TarError, OverflowError, IndexError, RecursionError) as error:
        raise ValueError(str(error)) from None
