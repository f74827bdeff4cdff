"""Reads a task's archive in memory. Nothing is written to disk, and no more is unpacked than the limits allow."""

import io
import tarfile
import zlib

from compendium.ingest.builders.parts import Files
from compendium.ingest.rejected import Rejected

MOST_MEMBERS, MOST_BYTES = 1024, 32 << 20
_HEADERS = 2048 * MOST_MEMBERS
# tarfile trusts the numbers in extended headers, and follows a chain of them by recursion.
_UNREADABLE = (tarfile.TarError, zlib.error, OverflowError, ValueError, IndexError, RecursionError)


def _bad(problem: str) -> Rejected:
    return Rejected("malformed_row", f"its archive {problem}")


def _unzipped(data: bytes) -> bytes:
    if not data.startswith(b"\x1f\x8b"):
        return data
    data = (stream := zlib.decompressobj(31)).decompress(data, MOST_BYTES + _HEADERS)
    if not stream.eof:
        raise _bad("holds over 32 MiB" if len(data) >= MOST_BYTES else "is cut short")
    return data


def members(data: bytes) -> Files:
    files: Files = {}
    left = MOST_BYTES
    try:
        with tarfile.open(fileobj=io.BytesIO(data := _unzipped(data)), mode="r:") as archive:
            for count, member in enumerate(archive, 1):
                parts = [part for part in member.name.split("/") if part not in ("", ".")]
                if member.name.startswith("/") or ".." in parts or "\\" in member.name:
                    raise _bad(f"has the path {member.name[:80]!r}, which leaves its root")
                if not (member.isdir() or member.isreg()) or member.issparse():
                    raise _bad(f"has {member.name[:80]!r}, which is a link or a special file")
                if member.size < 0:
                    raise _bad("has a damaged header")
                if count > MOST_MEMBERS or (left := left - member.size) < 0:
                    raise _bad(f"holds over {MOST_MEMBERS:,} members or 32 MiB")
                if (path := "/".join(parts)) in files:
                    raise _bad(f"has {path[:80]!r} twice")
                if member.offset_data + member.size > len(data):
                    raise _bad("is cut short")
                if member.isreg():
                    files[path] = data[member.offset_data : member.offset_data + member.size], bool(member.mode & 0o100)
            if any(data[archive.offset : archive.offset + tarfile.BLOCKSIZE]):  # tarfile takes it for the end.
                raise _bad("has a damaged header")
    except _UNREADABLE as error:
        raise _bad(f"cannot be read: {error}") from None
    return files
