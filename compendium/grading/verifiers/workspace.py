"""Grades the files that an agent left. Neither verifier ever runs where the agent did."""

from __future__ import annotations

import json
import posixpath
import re
import sys
from dataclasses import dataclass
from typing import ClassVar, Literal

from compendium.grading.context import Context, Fault, InvalidTask
from compendium.grading.execution import private_files
from compendium.grading.machines import (
    REPORTS,
    TESTS,
    Machine,
    Machines,
    Ran,
    Room,
    current,
    difference,
    file,
    patiently,
    restore,
    set_up,
)
from compendium.grading.tree import Entry, TooLarge, Tree, contained, from_json, is_under, matches, resolved
from compendium.grading.verdict import Status, Verdict, checked, judged
from compendium.grading.verifiers.state import read_state

_TOO_LARGE = judged(False, wrong="state_too_large")
# Python and pytest run these without being asked to.
HOOKS = ("conftest.py", "pytest.ini", ".pytest.ini", "sitecustomize.py", "/*-packages/*.pth")
_RUNNERS = {"pytest", "_pytest", "pluggy", "py"}


def _room(context: Context) -> Room:
    if context.room is None:
        raise InvalidTask("no_workspace", "the verifier grades a workspace, and the task has none")
    return Room(**context.room)


def _changed(answer: str, context: Context) -> Tree | None:
    state, room = read_state(answer, context), _room(context)
    if state.get("room", room.hash()) != room.hash():
        raise InvalidTask("other_workspace", "the task's files, set-up or image have changed since this attempt")
    stored = state.get("files", {})
    return None if stored is None else contained(from_json(stored), room.roots, (TESTS, REPORTS))


def _shadows(path: str, context: Context) -> bool:
    """Whether Python would import it in place of a library that tests rely on, and the task does not speak of it."""
    room = _room(context)
    top = path.removeprefix(f"{room.workdir.rstrip('/')}/").partition("/")[0]
    name = top.partition(".")[0]
    is_module = bool(re.fullmatch(r"\w+\.(?:py|pyc|.*so)", top) or path.endswith(f"/{top}/__init__.py"))
    if not is_module or (name not in sys.stdlib_module_names and name not in _RUNNERS):
        return False
    return top not in f"{context.question} {list(room.files)} {context.solution}"


def _lines(text: str) -> list[str]:
    return [line.rstrip() for line in text.rstrip().split("\n")]


@dataclass(frozen=True, kw_only=True)
class Files:
    """Compares files with their texts, and runs nothing."""

    expected: dict[str, str | None]
    """By path from the working directory. Null says that nothing may be there."""
    compare: Literal["lines", "exact"] = "lines"

    version: ClassVar[int] = 1
    kinds: ClassVar[tuple[str, ...]] = ("state",)

    def __post_init__(self) -> None:
        if not self.expected:
            raise ValueError("no file is expected")

    def check(self, context: Context) -> None:
        room = Room(**context.room or {})
        if room.image or room.build:
            raise ValueError("the verifier `files` cannot see an image's files. Give tests")
        for name in self.expected:
            if matches(path := posixpath.join(room.workdir, name), room.ignore) or not is_under(path, room.roots):
                raise ValueError(f"{name!r} is no part of the final state, as it is ignored or outside the workspace")

    def _fits(self, expected: str | None, path: str, tree: Tree) -> bool:
        entry = tree.get(path)
        if expected is None:
            return entry is None and not any(tree[other] for other in tree if other.startswith(f"{path}/"))
        entry = tree.get(resolved(path, tree))
        if entry is None or entry.kind != "file":
            return False
        text = entry.data.decode(errors="replace")
        return text == expected if self.compare == "exact" else _lines(text) == _lines(expected)

    def verify(self, answer: str, context: Context) -> Verdict:
        room, changed = _room(context), _changed(answer, context)
        if changed is None:
            return _TOO_LARGE
        tree = from_json(room.files) | changed
        paths = {name: posixpath.normpath(posixpath.join(room.workdir, name)) for name in self.expected}
        wrong = [name for name, text in self.expected.items() if not self._fits(text, paths[name], tree)]
        return judged(not wrong, detail=", ".join(wrong)[:500])


@dataclass(frozen=True, kw_only=True)
class Command:
    """Runs in a fresh copy of the final state, with the task's private files in /tests."""

    run: str = f"bash {TESTS}/test.sh"
    reward: Literal["status", "file"] = "status"
    """`status` passes on exit status 0. `file` reads reward.json or reward.txt in /logs/verifier, as Harbor does."""
    reward_key: str = "reward"
    seconds: float = 120
    protected: tuple[str, ...] = HOOKS
    """Patterns of paths at which the agent's changes are dropped."""
    packages: tuple[str, ...] = ()
    """Python modules that the tests need."""

    version: ClassVar[int] = 1
    kinds: ClassVar[tuple[str, ...]] = ("state",)
    needs: ClassVar[tuple[str, ...]] = ("machine",)

    def __post_init__(self) -> None:
        if not 0 < self.seconds <= 86_400 or not self.run.strip():
            raise ValueError("run must be a command, and seconds at most 86,400")
        if not all(name.isidentifier() for name in self.packages):
            raise ValueError("packages must be names of Python modules")

    def check(self, context: Context) -> None:
        if self.run == Command.run and "test.sh" not in context.files:
            raise ValueError("the task has no test.sh. Give one, or another command in `run`")
        tests = private_files(context)
        if self.reward == "status" and f"{REPORTS}/reward.".encode() in tests.get("test.sh", b"") + self.run.encode():
            raise ValueError("its tests write a reward file, which would go unread. Set `reward: file`")

    def _reported(self, machine: Machine, said: str) -> Verdict:
        """Of two reports the lower counts, as the tests write one and the agent's code may have written the other."""
        read = f"cd {REPORTS}; for name in reward.json reward.txt; do cat $name; printf '\\0'; done 2>/dev/null"
        try:
            verdicts = []
            for text in filter(bytes.strip, machine.run(read, patiently(60)).output.split(b"\0")):
                report = json.loads(text) if text.lstrip().startswith(b"{") else {"reward": float(text)}
                reward = float(report.pop(self.reward_key if len(report) > 1 else next(iter(report))))
                reason = "correct" if reward == 1 else "tests_failed"
                verdicts.append(checked(Verdict(Status.GRADED, reward, reason, None, said * (reward < 1), report)))
            return min(verdicts, key=lambda verdict: verdict.reward or 0)
        except (ValueError, TypeError, LookupError, StopIteration):
            return judged(False, wrong="no_reward", detail=f"the tests wrote no reward from 0 to 1: {said}")

    def examine(self, machine: Machine, context: Context) -> tuple[Ran, Verdict]:
        ran = machine.run(self.run, patiently(self.seconds))
        if self.reward == "file":
            return ran, self._reported(machine, ran.tail())
        return ran, judged(ran.status == 0, None, "tests_failed", ran.tail())

    def _test(self, machines: Machines, changed: Tree, context: Context) -> Verdict:
        room = _room(context)
        tests: Tree = {f"{TESTS}/{path}": file(data, True) for path, data in private_files(context).items()}
        with machines.fresh(room, bool(self.packages)) as machine:
            try:
                kept = {p: e for p, e in changed.items() if not matches(p, self.protected) and not _shadows(p, context)}
                kept |= {p: entry for p, entry in from_json(room.later).items() if matches(p, self.protected)}
                restore(machine, room, kept, self.protected)
                machine.place(tests | {REPORTS: Entry("folder", b"", 0o777)})
            except OSError as error:
                return judged(False, wrong="state_not_restored", detail=str(error)[:300])
            ran, verdict = self.examine(machine, context)
        if ran.limit:
            return judged(False, wrong=ran.limit)
        # A test that did not run has not passed, whatever the script made of that.
        return judged(False, None, "unsupported_command", ", ".join(ran.unsupported)) if ran.unsupported else verdict

    def _solved(self, machines: Machines, context: Context) -> Tree:
        room = _room(context)
        with machines.fresh(room, False) as machine:
            set_up(machine, room)
            for step in context.solution or ():
                machine.place(from_json(step["files"]))
                for command in step["commands"]:
                    machine.run(command, patiently(10 * self.seconds))
            try:
                return contained(difference(current(machine, room), room), room.roots, (TESTS, REPORTS))
            except TooLarge:
                raise InvalidTask("oracle_fails", "the known solution's final state is too large to keep") from None

    def verify(self, answer: str, context: Context) -> Verdict:
        context.block()
        machines, changed = context.services.machines, _changed(answer, context)
        if machines is None:
            raise Fault("no_sandbox", "this task runs tests, and there is no sandbox")
        verdict = _TOO_LARGE if changed is None else self._test(machines, changed, context)
        # With no oracle, tests that work on the untouched workspace show that it was the agent who broke them.
        is_broken = context.solution is None and verdict.reason in ("no_reward", "no_report", "unsupported_command")
        if is_broken and (not changed or self._test(machines, {}, context).reason == verdict.reason):
            raise Fault(verdict.reason, verdict.detail)
        task = hash(repr((self, context.room, context.solution, context.files)))
        if verdict.reward or context.solution is None or task in machines.passing_oracles:
            return verdict
        # Tests that nothing can pass are the task's fault.
        if not (control := self._test(machines, self._solved(machines, context), context)).reward:
            raise InvalidTask("oracle_fails", f"the known solution fails too: {control.reason} {control.detail}")
        machines.passing_oracles.add(task)
        return verdict
