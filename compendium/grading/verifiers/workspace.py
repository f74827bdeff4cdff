"""Grades the files that an agent left. Neither verifier ever runs where the agent did."""

from __future__ import annotations

import json
import posixpath
from dataclasses import dataclass
from typing import ClassVar, Literal

from compendium.grading.context import Context, Fault, InvalidTask
from compendium.grading.execution import private_files
from compendium.grading.machines import (
    LOGS,
    TESTS,
    Machine,
    Machines,
    Room,
    current,
    difference,
    file,
    patiently,
    restore,
    set_up,
)
from compendium.grading.tree import Entry, Tree, contained, from_json, matches
from compendium.grading.verdict import Status, Verdict, checked, judged
from compendium.grading.verifiers.state import read_state

_TOO_LARGE = judged(False, wrong="state_too_large")
_REPORTS = f"{LOGS}/verifier"
# Python and pytest run these without being asked to.
_HOOKS = ("conftest.py", "pytest.ini", ".pytest.ini", "pytest.py", "pytest", "_pytest", "sitecustomize.py", "*.pth")


def _room(context: Context) -> Room:
    if context.room is None:
        raise InvalidTask("no_workspace", "the verifier grades a workspace, and the task has none")
    return Room(**context.room)


def _changed(answer: str, context: Context) -> Tree | None:
    stored = read_state(answer, context).get("files", {})
    return None if stored is None else contained(from_json(stored), _room(context).roots, (TESTS, LOGS))


def _lines(text: str) -> list[str]:
    return [line.rstrip() for line in text.rstrip().split("\n")]


@dataclass(frozen=True, kw_only=True)
class Files:
    """Compares files with their texts, and runs nothing. It sees the task's files and all that was written."""

    expected: dict[str, str | None]
    """By path from the working directory. Null says that nothing may be there."""
    compare: Literal["lines", "exact"] = "lines"

    version: ClassVar[int] = 1
    kinds: ClassVar[tuple[str, ...]] = ("state",)

    def __post_init__(self) -> None:
        if not self.expected:
            raise ValueError("no file is expected")

    def _fits(self, expected: str | None, path: str, tree: Tree) -> bool:
        entry = tree.get(path)
        if expected is None:
            return entry is None and not any(tree[other] for other in tree if other.startswith(f"{path}/"))
        if entry and entry.kind == "link":
            entry = tree.get(posixpath.normpath(posixpath.join(path, "..", entry.data.decode(errors="replace"))))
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
    seconds: float = 120
    protected: tuple[str, ...] = _HOOKS
    """Patterns of paths at which the agent's changes are dropped."""
    packages: tuple[str, ...] = ()
    """Python modules that the tests need."""

    version: ClassVar[int] = 1
    kinds: ClassVar[tuple[str, ...]] = ("state",)
    needs: ClassVar[tuple[str, ...]] = ("machine",)

    def __post_init__(self) -> None:
        if not 0 < self.seconds <= 86_400 or not self.run.strip():
            raise ValueError("run must be a command, and seconds at most 86,400")

    def check(self, context: Context) -> None:
        if self.run == Command.run and "test.sh" not in context.files:
            raise ValueError("the task has no test.sh. Give one, or another command in `run`")

    def _reported(self, machine: Machine, said: str) -> Verdict:
        read = f"cat {_REPORTS}/reward.json 2>/dev/null || cat {_REPORTS}/reward.txt"
        try:
            report = json.loads(machine.run(read, patiently(60)).output)
            report = report if isinstance(report, dict) else {"reward": report}
            reward = float(report.pop("reward" if len(report) > 1 else next(iter(report))))
            reason = "correct" if reward == 1 else "tests_failed"
            return checked(Verdict(Status.GRADED, reward, reason, None, said * (reward < 1), report))
        except (ValueError, TypeError, LookupError, StopIteration):
            return judged(False, wrong="no_reward", detail=f"the tests wrote no reward from 0 to 1: {said}")

    def _test(self, machines: Machines, changed: Tree, context: Context) -> Verdict:
        room = _room(context)
        tests: Tree = {f"{TESTS}/{path}": file(data, True) for path, data in private_files(context).items()}
        with machines.fresh(room, bool(self.packages)) as machine:
            try:
                kept = {path: entry for path, entry in changed.items() if not matches(path, self.protected)}
                restore(machine, room, kept, self.protected)
                machine.place(tests | {_REPORTS: Entry("folder", b"", 0o777)})
            except OSError as error:
                return judged(False, wrong="state_not_restored", detail=str(error)[:300])
            ran = machine.run(self.run, patiently(self.seconds))
            if ran.limit:
                return judged(False, wrong=ran.limit)
            verdict = self._reported(machine, ran.tail()) if self.reward == "file" else None
        verdict = verdict or judged(ran.status == 0, None, "tests_failed", ran.tail())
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
            return contained(difference(current(machine, room), room), room.roots, (TESTS, LOGS))

    def verify(self, answer: str, context: Context) -> Verdict:
        context.block()
        machines, changed = context.services.machines, _changed(answer, context)
        if machines is None:
            raise Fault("no_sandbox", "this task runs tests, and there is no sandbox")
        verdict = _TOO_LARGE if changed is None else self._test(machines, changed, context)
        if context.solution is None and verdict.reason in ("no_reward", "unsupported_command"):
            raise Fault(verdict.reason, verdict.detail)
        task = hash(repr((self, context.room, context.solution, context.files)))
        if verdict.reward or context.solution is None or task in machines.passing_oracles:
            return verdict
        # Tests that nothing can pass are the task's fault.
        if not (control := self._test(machines, self._solved(machines, context), context)).reward:
            raise InvalidTask("oracle_fails", f"the known solution fails too: {control.reason} {control.detail}")
        machines.passing_oracles.add(task)
        return verdict
