"""A machine is a sandbox that lasts for many commands. An agent works in one, and its work is graded in another."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol

from compendium.grading.context import Fault, InvalidTask
from compendium.grading.tree import MOST_BYTES, Entry, Tree, from_json, matches

TESTS, LOGS = "/tests", "/logs"
"""Where a verifier's files and reports go, as in Harbor. No final state reaches into them."""
SETUP_SECONDS = 1800
KEPT_OUTPUT = 1 << 20
MOST_OUTPUT = 64 << 20


class Room(NamedTuple):
    """A workspace as plain data. It holds nothing private."""

    workdir: str = "/app"
    files: Mapping[str, Any] = {}
    """What it starts with, as `tree.to_json` gives it."""
    setup: Sequence[str] = ()
    image: str | None = None
    build: Mapping[str, Any] = {}
    env: Sequence[str] = ()
    also: Sequence[str] = ()
    ignore: Sequence[str] = ()
    memory_mb: int = 2048
    network: bool = False

    @property
    def roots(self) -> tuple[str, ...]:
        """The folders whose contents are the final state."""
        return (self.workdir, *self.also)


class Ran(NamedTuple):
    status: int
    output: bytes
    """Both streams. Of more than `KEPT_OUTPUT` bytes, the start and the end."""
    limit: str | None = None
    """`time_limit`, `memory_limit`, `process_limit` or `output_limit`, if one ended it."""
    unsupported: Sequence[str] = ()
    """What the simulator met and could not do."""

    def tail(self, width: int = 300) -> str:
        return " ".join(self.output[-width:].decode(errors="replace").split())


class Machine(Protocol):
    """Its methods block, and raise `Fault` only for what no command in it can cause."""

    def run(self, command: str, seconds: float, stdin: bytes = b"") -> Ran:
        """In a new bash in the working directory. What it leaves running goes on, unless a limit ended it."""

    def place(self, tree: Tree) -> None:
        """Write and delete these paths. Raises `OSError`."""

    def changes(self, most: int) -> Tree:
        """All under its room's roots that is not as in its image, less what is ignored. Raises `TooLarge`."""


class Machines(Protocol):
    passing_oracles: set[int]

    def fresh(self, room: Room, libraries: bool) -> AbstractContextManager[Machine]:
        """An empty machine for grading. `libraries` asks for more than Python's standard library."""


def patiently(seconds: float) -> float:
    """A limit that is to mean the same on a busy host."""
    return seconds * max(1, os.getloadavg()[0] / (os.cpu_count() or 1))


def set_up(machine: Machine, room: Room) -> None:
    try:
        machine.place(from_json(room.files))
    except OSError as error:
        raise InvalidTask("setup_failed", f"the task's files cannot be written: {error}") from None
    for command in room.setup:
        ran = machine.run(command, patiently(SETUP_SECONDS))
        if ran.status or ran.unsupported:
            # With a network, the cause may be anywhere.
            failure = Fault if room.network or ran.limit else InvalidTask
            raise failure("setup_failed", f"`{command[:80]}` ended with {ran.limit or ran.status}: {ran.tail()}")


def current(machine: Machine, room: Room) -> Tree:
    return machine.changes(MOST_BYTES + sum(len(entry.data) for entry in from_json(room.files).values() if entry))


def difference(now: Tree, room: Room) -> Tree:
    """What must be stored to make `now` again from the room's files."""
    given = {path: entry for path, entry in from_json(room.files).items() if not matches(path, room.ignore)}
    changed = {path: entry for path, entry in now.items() if path not in room.roots and given.get(path, 0) != entry}
    return changed | dict.fromkeys(given.keys() - now.keys())


def restore(machine: Machine, room: Room, changed: Tree, left: Sequence[str]) -> None:
    """Bring a fresh machine to a stored state. Set-up is run for what it does outside that, and at the paths `left`."""
    set_up(machine, room)
    stale: Tree = {}
    if room.setup:  # What it made is in the stored state, as the agent met it, unless the agent deleted it.
        given = from_json(room.files)
        made = [path for path, entry in current(machine, room).items() if entry and path not in room.roots]
        needed = [path for path in (*given, *made) if path in given or matches(path, left)]
        above = {path[:at] for path in needed for at, char in enumerate(path) if char == "/"}
        stale = {path: given.get(path) for path in made if path not in above and not matches(path, left)}
    machine.place(stale | changed)


def file(data: bytes, executable: bool = False) -> Entry:
    return Entry("file", data, 0o755 if executable else 0o644)
