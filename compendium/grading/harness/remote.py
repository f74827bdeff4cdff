"""How tests see a submission that lives in another sandbox: data is copied, and other objects are stood in for."""

import builtins
import marshal
import os

from compendium.grading.harness.supervisor import AGAIN
from compendium.grading.harness.wire import CALL, FAILED, INVALID, builtin_base, dump, pack, receive, send, unpack

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NoReturn

_FORWARDED = {
    "call": "call",
    **{name: name for name in ("len", "iter", "next", "str", "repr", "int", "float", "bool", "abs", "neg", "reversed")},
    **{name: name for name in ("getitem", "setitem", "delitem", "add", "sub", "mul", "truediv", "pow")},
}
_stand_ins: "dict[int, Any]" = {}


def finish(tag: bytes, detail: str = "") -> "NoReturn":
    """End at once, so that no test can catch it."""
    send(tag, detail.encode(errors="replace"))
    try:
        os.rmdir(os.getcwd())  # It fails if the tests left a file, and then the sandbox is not used again.
    finally:
        os._exit(AGAIN)


class Remote:
    """Equality and order are never left to the submission: two objects are equal if their class and fields are."""

    __slots__ = ("_handle",)

    def __init__(self, handle: int) -> None:
        object.__setattr__(self, "_handle", handle)

    def __getattr__(self, name: str) -> "Any":
        # Libraries probe for special names, and must not be steered by the submission.
        if name.startswith("__") and name not in ("__name__", "__doc__", "__dict__"):
            raise AttributeError(name)
        return ask("getattr", self, name)

    def __setattr__(self, name: str, value: "Any") -> None:
        ask("setattr", self, name, value)

    def __instancecheck__(self, value: "Any") -> bool:
        return isinstance(value, Remote) and ask("isinstance", value, self) is True

    def __eq__(self, other: object) -> bool:
        if self is other or type(other) is not Remote:
            return self is other
        (kind, fields), (other_kind, other_fields) = ask("state", self), ask("state", other)
        return kind is other_kind and type(fields) is dict and fields == other_fields

    def __hash__(self) -> int:
        return 0


def _forwarding(operation: str) -> "Any":
    def method(self: Remote, /, *args: "Any", **named: "Any") -> "Any":
        # `abs(result - 3) < 0.01` must not become the submission's to decide.
        if operation in ("add", "sub", "truediv") and type(args[0]) is not Remote:
            return NotImplemented
        return ask(operation, self, *args, **named)

    return method


for _method, _operation in _FORWARDED.items():
    setattr(Remote, f"__{_method}__", _forwarding(_operation))


def _resolve(handle: int) -> "Any":
    return _stand_ins.setdefault(handle, Remote(handle))


def _handle(value: "Any") -> int:
    if type(value) is Remote or (isinstance(value, type) and "_handle" in vars(value)):
        return int(value._handle)  # type: ignore[union-attr]
    if not callable(value):
        finish(INVALID, f"the tests pass a {type(value).__name__}, and only data and functions can reach a submission")
    _stand_ins[-id(value)] = value
    return -id(value)


def _exchange(request: "Any") -> "Any":
    """The submission's reply, once any calls that it makes to the tests' own functions are done."""
    while True:
        send(CALL, dump(request))
        reply = marshal.loads(receive()[1])
        if reply[0] != "callback":
            return reply
        args, named = unpack(reply[1], _resolve)
        try:
            request = "returned", pack(_stand_ins[min(reply[2], -1)](*args, **named), _handle)
        except Exception as error:
            request = "raised", builtin_base(type(error))


def _exception(builtin: str, handle: "int | None") -> "Any":
    """A class of this process for one of the submission's, so that tests can catch it."""
    base = getattr(builtins, builtin)
    if not issubclass(base, Exception) or (handle or 0) < 0:
        raise TypeError(builtin)
    if handle is None:
        return base
    if type(_resolve(handle)) is Remote:
        _stand_ins[handle] = type("SubmissionError", (base,), {"_handle": handle})
    return _stand_ins[handle]


def _copy_back(old: "Any", new: "Any") -> None:
    """Tests may look at an argument that the submission changed in place."""
    if type(old) is list:
        old[:] = new
    elif type(old) in (dict, set):
        old.clear()
        old.update(new)


def ask(operation: str, /, *args: "Any", **named: "Any") -> "Any":
    request = operation, pack((args, named), _handle)
    try:
        raised, result, after = _exchange(request)
        if raised is None:
            if after is not None:
                new_args, new_named = unpack(after, _resolve)
                for old, new in zip((*args, *named.values()), (*new_args, *new_named.values()), strict=True):
                    _copy_back(old, new)
            return unpack(result, _resolve)
        kind = _exception(*raised)
        error = kind.__new__(kind)
        error.args = (str(result),)
    except Exception:
        finish(FAILED, "the submission sent something that is not data")
    raise error


def member(name: str) -> "Any":
    """What the submission's module calls `name`."""
    value = ask("getattr", _resolve(0), name)
    if type(value) is Remote and name[:1].isupper() and (builtin := ask("exception", value)):
        return _exception(builtin, value._handle)
    return value


def module(name: str) -> "Any":
    """A stand-in for the submission's module, for tests to import."""

    def attribute(wanted: str) -> "Any":
        if wanted == "__all__":
            return [found for found in ask("dir", _resolve(0)) if not found.startswith("_")]
        if wanted.startswith("__"):
            raise AttributeError(wanted)
        return member(wanted)

    stand_in = type(builtins)(name)
    vars(stand_in)["__getattr__"] = attribute
    return stand_in
