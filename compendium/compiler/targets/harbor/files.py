"""Writes the many small files of an export quickly."""

import os
from collections import OrderedDict

_REMEMBERED = 64


def write(path: str, data: bytes, runs: bool = False) -> None:
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o755 if runs else 0o644)
    try:
        left = memoryview(data)
        while left:
            left = left[os.write(descriptor, left) :]
    finally:
        os.close(descriptor)


def with_folder(path: str) -> str:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    return path


class SharedFiles:
    """One file in many folders: hard-linked where the file system allows, and copied otherwise."""

    def __init__(self) -> None:
        self._originals: OrderedDict[tuple[bytes, bool], str] = OrderedDict()

    def place(self, path: str, data: bytes, runs: bool = False) -> None:
        if original := self._originals.get(key := (data, runs)):
            self._originals.move_to_end(key)
            try:
                os.link(original, path)
                return
            except OSError:  # No links here, or too many (ext4 stops at 65,000): later folders link to this copy.
                pass
        write(path, data, runs)
        self._originals[key] = path
        if len(self._originals) > _REMEMBERED:
            self._originals.popitem(last=False)
