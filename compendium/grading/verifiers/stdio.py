"""Verifiers that run a submission on cases. The expected outputs never enter the sandbox that it runs in."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any, Literal

from compendium.grading.code_blocks import defined_in, is_program, module_in, program_in
from compendium.grading.context import STORED, Context
from compendium.grading.faults import InvalidTask
from compendium.grading.reply import Block
from compendium.grading.sandbox.channel import Channel, Stopped
from compendium.grading.sandbox.executor import Executor, Program
from compendium.grading.sandbox.programs import Job, Limits
from compendium.grading.toolchains import syntax_problem
from compendium.grading.values import read_result, same_output, same_result
from compendium.grading.verdict import Status, Verdict, judged
from compendium.grading.verifiers.code import RUNNER, RunsAnyLanguage, RunsCode, run_once
from compendium.grading.verifiers.compiling import COMPILE_ERROR
from compendium.grading.verifiers.execution import Broke

_OUTPUT_ENDINGS = (".out", ".ans")
_CHECKER_SECONDS = 30
_ACCEPTED, _REFUSED = re.compile(rb"(?i)(?:1|100)(?:\.0+)?|true"), re.compile(rb"(?i)\d{1,2}(?:\.\d+)?|false")
_Failure = tuple[str, str]
"""A reason and a detail."""


def _by_number(path: str) -> list[Any]:
    return [int(part) if at % 2 else part for at, part in enumerate(re.split(r"([0-9]{1,18})", path))]


@dataclass(frozen=True, kw_only=True)
class _OnCases(RunsCode):
    inputs: tuple[str, ...] = ()
    outputs: tuple[str, ...] = ()
    cases: str | None = None
    """A folder of the task's files with more cases: each `NAME.in`, and its `NAME.out` or `NAME.ans`."""
    tolerance: float | None = None
    """Numbers may differ by this much, absolutely or relatively, but two whole numbers must be equal."""
    partial: bool = False
    """The reward is the share of the cases that pass. Otherwise the first that fails ends the grading."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (self.inputs or self.cases) or len(self.inputs) != len(self.outputs):
            raise ValueError("there must be at least one input, and as many outputs")

    def _case_files(self, context: Context) -> list[tuple[str, str]]:
        if not self.cases:
            return []
        folder = f"{self.cases.rstrip('/')}/"
        pairs = []
        for path in sorted((path for path in context.files if path.startswith(folder)), key=_by_number):
            stem, _, ending = path.rpartition(".")
            output = next((stem + other for other in _OUTPUT_ENDINGS if stem + other in context.files), None)
            if ending == "in" and output:
                pairs.append((path, output))
            elif ending == "in" or (f".{ending}" in _OUTPUT_ENDINGS and f"{stem}.in" not in context.files):
                raise ValueError(f"the case {stem!r} needs both a .in file and a .out or .ans file")
        if not pairs:
            raise ValueError(f"the task has no file like {folder}1.in")
        return pairs

    def check(self, context: Context) -> None:
        self._case_files(context)

    def _each_case(self, files: Sequence[tuple[str, str]], context: Context) -> Iterator[tuple[bytes, bytes]]:
        """Yield each input and its output. A file is read only when its turn comes."""
        for given, expected in zip(self.inputs, self.outputs, strict=True):
            yield given.encode(), expected.encode()
        for given, expected in files:
            yield context.file(given), context.file(expected)

    def _prepared(self, answer: str, runs: int, executor: Executor, context: Context) -> Program:
        raise NotImplementedError

    def _is_right(self, given: bytes, expected: bytes, printed: bytes, executor: Executor, context: Context) -> bool:
        raise NotImplementedError

    def _as_given(self, given: bytes) -> bytes:
        return given

    def _run(self, submission: Channel, given: bytes) -> bytes | _Failure:
        status, printed = run_once(submission, self.seconds, given)
        if status == COMPILE_ERROR:
            raise Broke(COMPILE_ERROR, printed.decode(errors="replace")[:500])
        if status == "0":
            return printed
        return (status if status in ("time_limit", "output_limit") else "crashed"), ""

    def _failures(self, answer: str, files: Sequence[tuple[str, str]], context: Context) -> Iterator[_Failure]:
        with self.executor(context) as executor, ExitStack() as sandbox:
            program = self._prepared(answer, len(self.inputs) + len(files), executor, context)
            submission = None
            for number, (given, expected) in enumerate(self._each_case(files, context), 1):
                if max(len(given), len(expected)) >= self.output_mb << 20:
                    raise InvalidTask("case_too_large", f"case {number} is over {self.output_mb} MB. Raise output_mb")
                given = self._as_given(given)
                for _ in range(2):  # A kill may have come from outside. If it comes again, it costs this case alone.
                    submission = submission or sandbox.enter_context(executor.started(program))
                    try:
                        result = self._run(submission, given)
                    except Stopped as stop:
                        if not self.partial:
                            raise
                        sandbox.__exit__(Stopped, stop, None)  # The next run gets a new sandbox.
                        submission, result = None, (str(stop), "")
                    if result != ("killed", ""):
                        break
                if isinstance(result, bytes) and self._is_right(given, expected, result, executor, context):
                    continue
                yield "wrong_output" if isinstance(result, bytes) else result[0], f"case {number}"
                if not self.partial:
                    return

    def attempt(self, answer: str, context: Context) -> Verdict:
        files = self._case_files(context)
        failures = list(self._failures(answer, files, context))
        if not failures:
            return judged(True)
        reward = 1 - len(failures) / (len(self.inputs) + len(files)) if self.partial else 0.0
        return Verdict(Status.GRADED, reward, failures[0][0], detail=failures[0][1])

    def all_or_nothing(self) -> RunsCode:
        return replace(self, partial=False)


@dataclass(frozen=True, kw_only=True)
class Stdio(_OnCases, RunsAnyLanguage):
    """The submission is a program. Given each input, it must print the output and end with status 0."""

    compare: Literal["lines", "trimmed", "tokens", "exact"] = "lines"
    """`lines` ignores spaces at the ends of lines and blank lines at the end, `trimmed` those at starts too,
    and `tokens` all spacing."""
    ignore_case: bool = False
    checker: str | None = None
    """A Python script among the task's files, for a task with several right outputs. It is given the paths of the
    input, the expected output and the submission's, and ends by printing 1 or 100 to accept, and 0 to refuse."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (self.cases or self.checker or any(output.strip() for output in self.outputs)):
            raise ValueError("every expected output is empty, so a program that does nothing would pass")

    def check(self, context: Context) -> None:
        outputs = [path for _, path in self._case_files(context)]
        are_empty = not any(context.files[path].startswith(STORED) or context.file(path).strip() for path in outputs)
        if are_empty and not self.checker and not any(map(str.strip, self.outputs)):
            raise ValueError("every expected output is empty, so a program that does nothing would pass")
        if self.checker and self.checker not in context.files:
            raise ValueError(f"the task has no file {self.checker!r}")
        if self.checker and (problem := syntax_problem(context.file(self.checker).decode(errors="replace"))):
            raise ValueError(f"{self.checker}: {problem}")

    def choose(self, blocks: Sequence[Block]) -> str | None:
        return program_in(blocks, self.languages)

    def could_pass(self, text: str) -> bool:
        return is_program(text, self.languages)

    def _as_given(self, given: bytes) -> bytes:
        return given if self.compare == "exact" else given.replace(b"\r\n", b"\n")

    def _prepared(self, answer: str, runs: int, executor: Executor, context: Context) -> Program:
        return self.program(answer, runs + 1, executor, context)

    def _is_right(self, given: bytes, expected: bytes, printed: bytes, executor: Executor, context: Context) -> bool:
        if self.checker:
            return self._is_accepted(given, expected, printed, executor, context)
        if printed == expected:
            return True
        want, got = (text.decode(errors="replace") for text in (expected, printed))
        if self.ignore_case:
            want, got = want.lower(), got.lower()
        return same_output(want, got, self.compare, self.tolerance)

    def _is_accepted(self, given: bytes, expected: bytes, printed: bytes, executor: Executor, context: Context) -> bool:
        """Ask the task's checker. Output that makes it fail is wrong, unless the expected output does so too."""
        limits = Limits(2 * _CHECKER_SECONDS, 2 * self.memory_mb << 20, output=self.output_mb << 20)
        job = Job((*RUNNER, "output_checker"), limits, libraries=bool(self.packages), lasting=True)
        settings = self.runner_settings({"checker.py": context.file(str(self.checker))})
        program = Program(job, settings | {"module": "checker", "seconds": _CHECKER_SECONDS})

        def last_word(output: bytes) -> bytes:
            files = {"input.txt": given, "expected.txt": expected, "output.txt": output}
            try:
                with executor.started(program) as checker:
                    status, said = run_once(checker, _CHECKER_SECONDS, b"", files)
            except Stopped as stop:
                if str(stop) == "killed":
                    raise
                return b""
            return said.strip().rpartition(b"\n")[2] if status == "0" else b""

        word = last_word(printed)
        if _ACCEPTED.fullmatch(word):
            return True
        is_trusted = context.oracle is not None and _REFUSED.fullmatch(word)
        if not is_trusted and not _ACCEPTED.fullmatch(last_word(expected)):
            raise Broke("broken_tests", "the checker does not accept the expected output")
        return False


@dataclass(frozen=True, kw_only=True)
class Calls(_OnCases):
    """Each input is a JSON list of arguments, and each output the JSON of what a function must return for them."""

    function: str
    """The name of a function, or of a method of the class `Solution`."""
    prelude: str = ""
    """Runs before the submission, beside it."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.function.isidentifier():
            raise ValueError("function must be a name")

    def check(self, context: Context) -> None:
        small = [
            pair for pair in self._case_files(context) if not any(context.files[p].startswith(STORED) for p in pair)
        ]
        for number, (given, expected) in enumerate(self._each_case(small, context), 1):
            try:
                read_result(expected)
                is_list = isinstance(read_result(given), list)
            except json.JSONDecodeError as error:
                raise ValueError(f"case {number} is not JSON ({error})") from None
            if not is_list:
                raise ValueError(f"the input of case {number} is not a JSON list of arguments")

    def choose(self, blocks: Sequence[Block]) -> str | None:
        return module_in(blocks, ["Solution", self.function], is_one_enough=True)

    def could_pass(self, text: str) -> bool:
        return not defined_in(text).isdisjoint(["Solution", self.function])

    def _prepared(self, answer: str, runs: int, executor: Executor, context: Context) -> Program:
        job, settings = self.python_program(answer, runs + 1)
        loading = {"function": self.function, "prelude": self.prelude, "wanted": ["Solution", self.function]}
        return Program(job._replace(preloaded=(*job.preloaded, "json")), {**settings, **loading})

    def _is_right(self, given: bytes, expected: bytes, printed: bytes, executor: Executor, context: Context) -> bool:
        if printed == expected:
            return True
        want = read_result(expected)
        try:
            return same_result(want, read_result(printed), self.tolerance or 0)
        except (ValueError, RecursionError):
            return False
