"""Puts a dataset in a folder or at an fsspec URL. The earlier version is whole until the new one is."""

import filecmp
import os
import re
from collections.abc import Callable, Collection, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Protocol

from compendium.errors import CompendiumError
from compendium.publishing.publish.card import CARD
from compendium.store.location import Location
from compendium.store.manifest import MANIFEST, Manifest, find_manifest, new_manifest, write_manifest
from compendium.store.output import LITTER, locked

FOLDERS = ("specs", "lowerings", "rejections", "harbor", "files")
OURS = re.compile(
    r"(?:specs|lowerings|rejections|harbor)/\.?\w+-\d{5,}-[0-9a-f]{16}\.[\w.]+|files/\.?[0-9a-f]{64}[\w.]*"
)
"""With those that a write which was cut short leaves."""


class Destination(Protocol):
    """Refuses, when it is made, a place that may not be published to."""

    def has(self, name: str, file: Path) -> bool: ...

    def held(self) -> Sequence[str]:
        """The data files of earlier versions."""

    def put(self, root: Path, new: Sequence[str], stale: Sequence[str], advance: Callable[[], object]) -> None: ...


def check_ours(place: Location, names: Collection[str], manifest: Manifest | None, public_only: bool) -> None:
    if set(names) - LITTER - {".git", ".gitattributes"} and "published" not in (manifest or {}):
        what = "another output of Compendium" if manifest else "files that Compendium did not make"
        raise CompendiumError(f"{place} holds {what}. Publish to a new or empty place.")
    # Others can read a URL, so a flag that is forgotten there cannot be made good.
    if "://" in place.label and (manifest or {}).get("public_only") and not public_only:
        raise CompendiumError(f"{place} is a held-out set. Give --public-only, or publish its golds to a new place.")


class Folder:
    def __init__(self, place: Location, public_only: bool) -> None:
        if place.is_file():
            raise CompendiumError(f"{place} is a file. Give a folder.")
        self._place, self._earlier = place, find_manifest(place)
        check_ours(place, names := place.names(), self._earlier, public_only)
        self._held = {f"{folder}/{name}" for folder in FOLDERS for name in (place / folder).names()}
        if public_only and self._earlier and "digest" in self._earlier and not self._earlier.get("public_only"):
            ours = {*FOLDERS, *self.held(), *LITTER, CARD, f".{CARD}.partial", MANIFEST, ".gitattributes"}
            for name in sorted({*names, *self._held} - ours):
                raise CompendiumError(f"{place / name} may keep the earlier version's private part. Move it out.")

    def has(self, name: str, file: Path) -> bool:
        if name not in self._held:
            return False
        with (there := self._place / name).access():
            return bool(
                there.fs.size(there.path) == file.stat().st_size if there.fs else filecmp.cmp(file, there.path, False)
            )

    def held(self) -> Sequence[str]:
        return sorted(filter(OURS.fullmatch, self._held))

    def put(self, root: Path, new: Sequence[str], stale: Sequence[str], advance: Callable[[], object]) -> None:
        place = self._place
        with nullcontext() if place.fs else locked(Path(place.path), place):
            if find_manifest(place) != self._earlier:
                raise CompendiumError(f"Another command has written {place} meanwhile. Publish again.")
            if self._earlier is None:
                write_manifest(place, new_manifest("dataset", published={}, uploading=True))
            for name in new:
                (place / name).write((root / name).read_bytes())
                advance()
            # `datasets` follows the card and we follow the manifest, so both versions' files stay until both are new.
            for name in (CARD, MANIFEST):
                (place / name).write((root / name).read_bytes())
            for name in stale:
                (place / name).remove()
            for folder in (place / name for name in FOLDERS if not place.fs):
                if folder.exists() and not folder.names():
                    os.rmdir(folder.path)
