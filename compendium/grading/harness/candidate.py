"""Holds a submission, and does with it what the host asks. Nothing that it says is trusted."""

import marshal
import os
import sys

from compendium.grading.harness.wire import CALL, REPLY, dump, pack, receive, send, set_up, unpack

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def _load(name: str, prelude: str) -> "Any":
    module = sys.modules[name] = type(sys)(name)
    module.__file__ = f"{name}.py"
    with open(module.__file__, encoding="utf-8") as file:
        code = file.read()
    try:
        parts = [compile(text, module.__file__, "exec") for text in (prelude, code)]
    except SyntaxError:  # It may go on from where the prelude stops.
        parts = [compile(f"{prelude}\n{code}", module.__file__, "exec")]
    for part in parts:
        exec(part, vars(module))
    return module


def _builtin_base(kind: type) -> str:
    return next(base.__name__ for base in kind.__mro__ if base.__module__ == "builtins")


def _operation(name: str) -> "Any":
    if name == "call":
        return lambda function, /, *args, **named: function(*args, **named)
    if name == "state":
        return lambda value: (type(value), getattr(value, "__dict__", None) or value)
    if name == "exception":
        return lambda value: isinstance(value, type) and issubclass(value, Exception) and _builtin_base(value)
    return getattr(sys.modules["builtins"], name, None) or getattr(__import__("operator"), name)


class _Objects:
    """What the tests hold handles to. Handle 0 is the submission's module."""

    def __init__(self, settings: "Any") -> None:
        self.settings = settings
        self.held: dict[int, Any] = {}

    def handle(self, value: "Any") -> int:
        self.held[id(value)] = value
        return id(value)

    def resolve(self, handle: int) -> "Any":
        if handle not in self.held:
            self.held[0] = _load(self.settings["module"], self.settings["prelude"])
        return self.held[handle]

    def answer(self, request: bytes) -> bytes:
        name, sent = marshal.loads(request)
        try:
            args, named = unpack(sent, self.resolve)
            result = pack(_operation(name)(*args, **named), self.handle)
            after = pack((args, named), self.handle)
            return dump((None, result, None if after == sent else after))
        except Exception as error:
            builtin = _builtin_base(type(error))
            own = None if builtin == type(error).__name__ else self.handle(type(error))
            return dump(((builtin, own), str(error)[:1000], None))


def _run(request: bytes, settings: "Any") -> bytes:
    """Run the submission as a program. The reply is its exit status, a line feed, and what it printed."""
    import resource

    arguments, text = marshal.loads(request)
    given, printed = os.memfd_create("input"), os.memfd_create("output")
    os.pwrite(given, text, 0)
    child = os.fork()
    if not child:
        os.dup2(given, 0)
        os.dup2(printed, 1)
        seconds = -int(-settings["seconds"] // 1)
        resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds + 1))
        os.execv(sys.executable, [sys.executable, f"{settings['module']}.py", *arguments])
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    output = os.pread(printed, os.fstat(printed).st_size, 0)
    os.close(given)
    os.close(printed)
    return b"%d\n%s" % (status, output)


def main() -> None:
    settings, own = set_up(), os.getpid()
    objects = _Objects(settings)
    while True:
        tag, request = receive()
        reply = objects.answer(request) if tag == CALL else _run(request, settings)
        if os.getpid() != own:  # The submission forked, and only one process may reply.
            os._exit(0)
        send(REPLY, reply)
