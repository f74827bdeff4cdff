"""The first process of a sandbox. It forks each program, holds it to its limits, and ends all that it leaves.

Every sandbox runs this same code, so the limits mean the same in each. It never reads a program's data, so a fork of it
holds nothing of an earlier program's.

The host starts a program with a secret and a number of seconds, and dismisses it with `DISMISSAL`. The supervisor says
the secret back only once the sandbox is as new. The program never learns it, and so cannot pose as a clean sandbox.
"""

import _signal  # type: ignore[import-not-found]  # `signal` would import `enum`.
import gc
import os
import resource
import select

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

ENDED, AGAIN, KILLED = 100, 99, 98
LIMITS = {101: "time_limit", 102: "memory_limit", 103: "process_limit", 104: "output_limit"}
"""Exit statuses."""
CHANNEL = 3, 4
"""The program's input and output. Its standard streams lead nowhere, so printing cannot reach the host."""
SECRET_BYTES, SECONDS_BYTES = 16, 8
DISMISSAL = b"D\0\0\0\0."
"""An empty frame for the program, if it still listens, and one byte for the supervisor."""
STAYING = b"staying".ljust(SECRET_BYTES)
"""What a program that the host trusts may say to its dismissal, to be given the next settings itself."""
STACK_BYTES = 256 << 20

_LOOK_EVERY, _LOOK_EVERY_IDLE = 0.05, 2
_kept: "list[object]" = []
"""What must not be freed in a program, as it would close the program's standard input."""


def usage(user: int) -> tuple[float, int, int]:
    """Return the CPU seconds, resident bytes and threads of the program's processes."""
    ticks = pages = threads = 0
    for name in os.listdir("/proc"):
        try:
            if name.isdecimal() and name != str(os.getpid()) and (os.getpid() == 1 or _is_of(user, name)):
                with open(f"/proc/{name}/stat", "rb") as file:
                    fields = file.read().rpartition(b")")[2].split()
                ticks += sum(map(int, fields[11:15]))
                threads = threads + int(fields[17])
                pages = pages + int(fields[21])
        except (OSError, IndexError):  # It has just ended.
            continue
    return ticks / os.sysconf("SC_CLK_TCK") + sum(os.times()[2:4]), pages * resource.getpagesize(), threads


def _is_of(user: int, process: str) -> bool:
    with open(f"/proc/{process}/status", "rb") as file:
        return b"\nUid:\t%d\t" % user in file.read()


def was_killed(status: int) -> bool:
    """Return whether a process got a signal that may be from outside, as from a kernel that is short of memory."""
    return -status in (_signal.SIGKILL, _signal.SIGTERM)


def end_if_killed(status: int) -> None:
    """End a program as its child ended, if that was killed. The host then grades again, and scores no outside kill."""
    if was_killed(status):
        os.kill(os.getpid(), _signal.SIGKILL)


def _watch(program: int, user: int, printed: int, seconds: float, most: "tuple[int, int, int]", may_stay: bool) -> int:
    memory, processes, output = most
    host = select.poll()
    host.register(0, select.POLLRDHUP)
    used_before = [-2.0, -1.0]
    while not host.poll(0):
        is_idle = may_stay and used_before[0] == used_before[-1]
        _signal.sigtimedwait([_signal.SIGCHLD], _LOOK_EVERY_IDLE if is_idle else _LOOK_EVERY)
        child, ending = os.waitpid(-1, os.WNOHANG)
        while child not in (0, program):
            child, ending = os.waitpid(-1, os.WNOHANG)
        if child and os.waitstatus_to_exitcode(ending) == AGAIN:
            return AGAIN
        cpu, resident, threads = usage(user)
        passed = cpu > seconds, resident > memory, threads >= processes, os.fstat(printed).st_size >= output
        if any(passed):
            return list(LIMITS)[passed.index(True)]
        if child:
            return KILLED if was_killed(os.waitstatus_to_exitcode(ending)) else ENDED
        # Only a single thread that has long used no time may be waiting for the host.
        used_before = [*used_before[-19:], cpu] if threads == 1 else [-2.0, -1.0]
    return ENDED


def become(user: int) -> None:
    os.setgroups([])
    os.setgid(user)
    os.setuid(user)


def _end_all(user: int) -> None:
    """End every process of a user.

    The user was made for this program alone, so all that it may signal is the program's.
    """
    become(user)
    try:
        os.kill(-1, _signal.SIGKILL)
    except ProcessLookupError:
        return


def new_user() -> int:
    user = 1_000_000 + int.from_bytes(os.urandom(3), "big")
    with open("/proc/self/uid_map") as ranges:
        return user if user < int(ranges.read().split()[-1]) else 20_000 + user % 40_000  # Rootless Docker has few.


def _read_into(buffer: bytearray) -> None:
    """Fill a buffer from the host, and leave no other copy of the bytes in memory."""
    rest = memoryview(buffer)
    while rest:
        count = os.readv(0, [rest])
        if not count:
            os._exit(ENDED)
        rest = rest[count:]


def _is_dismissed() -> bool:
    """Wait for the host's dismissal, and return whether the program left nothing else unread."""
    said = os.read(0, len(DISMISSAL))
    return said in (DISMISSAL, DISMISSAL[-1:])


def _limit_all_programs(output: int) -> None:
    """Set the limits that do the supervisor no harm, so that each program inherits them."""
    for limit, most in ((resource.RLIMIT_FSIZE, output), (resource.RLIMIT_NOFILE, 256), (resource.RLIMIT_CORE, 0)):
        resource.setrlimit(limit, (most, most))
    hard = resource.getrlimit(resource.RLIMIT_STACK)[1]
    soft = STACK_BYTES if hard == resource.RLIM_INFINITY else min(hard, STACK_BYTES)
    resource.setrlimit(resource.RLIMIT_STACK, (soft, hard))


def _supervise(user: int, most: "tuple[int, int, int]", may_stay: bool, is_as_new: "Any") -> "tuple[float, int]":
    """Run one program after another. Return only in a program's process, with its seconds and its output file."""
    secret = bytearray(SECRET_BYTES)
    milliseconds = bytearray(SECONDS_BYTES)
    while True:
        _read_into(secret)
        _read_into(milliseconds)
        seconds = int.from_bytes(milliseconds, "big") / 1000
        printed = os.memfd_create("printed")
        program = os.fork()
        if not program:
            secret[:] = bytes(SECRET_BYTES)
            return seconds, printed
        try:
            status = _watch(program, user, printed, seconds + sum(os.times()[2:4]), most, may_stay)
        finally:
            if os.getpid() != 1:  # Otherwise the kernel ends the others with this one.
                _end_all(user)
        if status != AGAIN or not (is_as_new and is_as_new() and _is_dismissed()):
            os._exit(ENDED if status == AGAIN else status)
        os.close(printed)
        os.write(1, secret)


def confine(most: "tuple[int, int, int]", lasting: bool, may_stay: bool, reserves: bool, has_cache: bool) -> None:
    """Start programs under their limits, and return in each one's process.

    `most` is the memory, processes and output of `Limits`, and `Job` explains the other arguments. Root runs programs
    as a new user, because root has no limit on processes.
    """
    from compendium.grading.sandbox.harness.leftovers import Inspector, forbid

    memory, processes, output = most
    is_root = os.getuid() == 0
    is_alone = os.getpid() == 1
    if not is_root and not is_alone:
        raise SystemExit("Code can run only as root, or in a process namespace of its own.")
    user = new_user() if is_root else os.getuid()
    for stream, channel in enumerate(CHANNEL):
        os.dup2(stream, channel, inheritable=False)
    nowhere = os.open(os.devnull, os.O_RDONLY)
    _signal.pthread_sigmask(_signal.SIG_BLOCK, [_signal.SIGCHLD])
    _signal.signal(_signal.SIGINT, _signal.SIG_DFL)  # A first process gets no signal that it has no handler for.
    _signal.signal(_signal.SIGXFSZ, _signal.SIG_DFL)
    _limit_all_programs(output)
    inspector = Inspector(has_cache) if forbid() and lasting and is_alone else None
    _kept.append(inspector)
    compile("pass", "", "exec")  # The first call makes the classes of the syntax tree, which takes milliseconds.
    gc.collect()
    gc.freeze()  # A collection in a fork would copy every page that it looks at.

    seconds, printed = _supervise(user, most, may_stay, inspector and inspector.finds_nothing)

    _signal.pthread_sigmask(_signal.SIG_SETMASK, [])
    if is_root:
        become(user)
    folder = "/tmp/work" if is_alone else f"/tmp/work-{user}"
    os.mkdir(folder, 0o700)
    os.chdir(folder)
    resource.setrlimit(resource.RLIMIT_CPU, (int(seconds) + 2, int(seconds) + 2))
    resource.setrlimit(resource.RLIMIT_NPROC, (processes + 2, processes + 2))
    if not reserves:
        resource.setrlimit(resource.RLIMIT_DATA, (memory, memory))
    for stream, target in enumerate((nowhere, printed, printed)):
        os.dup2(target, stream)
    os.close(nowhere)
    os.close(printed)
