"""Runs a submission on one input after another, each time in a new process. Nothing that it says is trusted.

A Python program is compiled once, and each run is a fork. A reply is an exit status or a reason, a line feed, and what
the program printed.
"""

import _signal  # type: ignore[import-not-found]
import atexit
import gc
import marshal
import os
import resource
import sys

from compendium.grading.sandbox.harness.loading import load
from compendium.grading.sandbox.harness.supervisor import end_if_killed
from compendium.grading.sandbox.harness.wire import REPLY, lift_python_limits, receive, send, set_up, write_files

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NoReturn

_FLUSH_FAILED = 120
"""Python's own status when its output cannot be written."""
_NOT_AHEAD = ("this", "antigravity", "__hello__", "__phello__", "__main__")
"""Importing these does more than define things."""

lift_python_limits()


def _import_ahead(source: str, own: str) -> None:
    """Import once what the program imports at its top level, so that no run has to."""
    for line in source.split("\n"):
        if line.startswith(("import ", "from ")):
            keyword, _, rest = line.partition("#")[0].partition(";")[0].partition(" ")
            for part in rest.split(",") if keyword == "import" else [rest]:
                name = "".join(part.split()[:1])
                try:
                    if name not in sys.modules and name != own and name not in _NOT_AHEAD:
                        __import__(name)
                except Exception:  # The program meets the same error itself.
                    continue


def _flush() -> bool:
    is_written = True
    for stream in (sys.stdout, sys.__stdout__, sys.stderr):
        try:
            if stream is not None and not getattr(stream, "closed", False):
                stream.flush()
        except Exception:
            is_written = is_written and stream is not sys.stdout
    return is_written


def _as_main(code: "Any", scope: "dict[str, Any]") -> int:
    """Run a program and end it as Python would: wait for its threads, call its exit functions, and close its files."""
    status = 0
    try:
        exec(code, scope)
    except SystemExit as ending:
        status = ending.code & 255 if isinstance(ending.code, int) else int(ending.code is not None)
    except BaseException:
        status = 1
    if "threading" in sys.modules:
        sys.modules["threading"]._shutdown()
    atexit._run_exitfuncs()
    if not _flush():
        return _FLUSH_FAILED
    sys.stdout = sys.__stdout__
    scope.clear()
    gc.collect(2 if any(gc.get_count()[1:]) else 0)  # A full collection is slow even where nothing is old.
    _flush()
    return status


def _as_data(value: "Any") -> "Any":
    """Return what stands in JSON for a result that is not JSON itself."""
    kind = type(value)
    if kind.__module__ == "numpy":
        return value.tolist()
    if kind.__name__ in ("Fraction", "Decimal"):
        return int(value) if value == int(value) else float(value)
    if kind.__name__ == "deque":
        return list(value)
    return {"an object of the class": kind.__name__}


def _apply(module: "Any", name: str) -> int:
    """Call a function, or a method of a new `Solution`, on the JSON list that is the input. Print the result alone."""
    import json

    arguments = json.loads(sys.stdin.buffer.read())
    result_file = os.dup(1)
    os.dup2(2, 1)
    owner = getattr(module, "Solution", None)
    result = getattr(owner() if owner and hasattr(owner, name) else module, name)(*arguments)
    with open(result_file, "w") as file:
        file.write(json.dumps(result, default=_as_data))
    return 0


class _Runner:
    def __init__(self, settings: "Any") -> None:
        self.settings = settings
        self.failure = b""
        """The reply to every run, if the submission could not be prepared."""
        self.code: Any = None
        self.module: Any = None
        seconds = -int(-settings["seconds"] // 1)
        self.cpu_limit = seconds, seconds + 1
        self.most_output = resource.getrlimit(resource.RLIMIT_FSIZE)[0]
        if settings["function"]:
            self._load()
        # Each run inherits these two as its standard input and output.
        for stream in (0, 1):
            file = os.memfd_create("stream")
            os.dup2(file, stream)
            os.close(file)
        if not settings["command"]:
            sys.stdin = sys.__stdin__ = open(0, encoding="utf-8", errors="surrogateescape", newline="\n", closefd=False)  # type: ignore[misc]  # noqa: SIM115
            sys.stdout = sys.__stdout__ = open(1, "w", encoding="utf-8", errors="surrogateescape", closefd=False)  # type: ignore[misc]  # noqa: SIM115
        if not settings["command"] and not settings["function"]:
            self._compile()
        gc.freeze()

    def _load(self) -> None:
        own = os.getpid()
        try:
            self.module = load(self.settings)
            sys.stdout.flush()
        except BaseException as error:
            reason = b"compile_error" if isinstance(error, SyntaxError) else b"1"
            self.failure = b"%s\n%s" % (reason, repr(error)[:300].encode(errors="replace"))
        if os.getpid() != own:  # The submission forked, and only one process may reply.
            os._exit(0)

    def _compile(self) -> None:
        file = f"{self.settings['module']}.py"
        source = self.settings["files"][file].decode()
        self.module = type(sys)("__main__")
        self.module.__file__ = os.path.abspath(file)
        try:
            self.code = compile(source.removeprefix("\ufeff"), self.module.__file__, "exec")
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            self.failure = b"compile_error\n%s" % str(error)[:300].encode(errors="replace")
            return
        _import_ahead(source, self.settings["module"])
        sys.stdout.flush()
        sys.argv = [file]
        sys.modules["__main__"] = self.module

    def _in_new_process(self, arguments: "list[str]") -> "NoReturn":
        status = 1
        try:
            resource.setrlimit(resource.RLIMIT_CPU, self.cpu_limit)
            os.closerange(3, 5)
            if command := self.settings["command"]:
                os.execvpe(command[0], [*command, *arguments], os.environ | self.settings["environment"])
            sys.argv += arguments
            name = self.settings["function"]
            status = _apply(self.module, name) if name else _as_main(self.code, vars(self.module))
        finally:
            os._exit(status)

    def run(self, request: bytes) -> bytes:
        if self.failure:
            return self.failure
        arguments, text, files = marshal.loads(request)
        write_files(files)
        for stream in (0, 1):
            os.ftruncate(stream, 0)
            os.lseek(stream, 0, 0)
        os.pwrite(0, text, 0)
        child = os.fork()
        if not child:
            self._in_new_process(arguments)
        _, ending, used = os.wait4(child, 0)
        size = os.lseek(1, 0, 2)
        if size >= self.most_output:
            return b"output_limit\n"
        status = os.waitstatus_to_exitcode(ending)
        # Some runtimes ignore the signal of the limit, and are killed a second later.
        if status == -_signal.SIGXCPU or (status and used.ru_utime + used.ru_stime > self.cpu_limit[0]):
            return b"time_limit\n"
        end_if_killed(status)
        return b"%d\n%s" % (status, os.pread(1, size, 0))


def main() -> None:
    runner = _Runner(set_up())
    while True:
        send(REPLY, runner.run(receive()[1]))
