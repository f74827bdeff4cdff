"""What every sandbox must do."""

import os
import signal
import socket
import subprocess
import sys
import uuid
from pathlib import Path

import pytest

import compendium
from compendium.environments.pool import SandboxPool
from compendium.grading.context import Services
from compendium.grading.grader import Grader
from compendium.grading.reply import Reply
from compendium.grading.steps import TaskGraders, grade_steps
from tests.support.examples import import_example
from tests.support.files import table, write_lines
from tests.support.needs import ROOT, sandbox_options
from tests.support.processes import containers_of, processes_with, wait_until

pytestmark = pytest.mark.parametrize("name", ["bubblewrap", "docker"])


@pytest.fixture
def grade(name, services):
    def verdict(code, tests="assert result is True", oracle="result = True", **settings):
        settings = {"tests": tests, "names": ["result"], "seconds": 2, **settings}
        grader = Grader("code", "file", "function", 1, settings, oracle=oracle)
        return grade_steps(TaskGraders("task", [grader]), [Reply(files={"answer.txt": code})], services(name))

    return verdict


def test_it_sees_nothing_of_the_host(grade, tmp_path, monkeypatch):
    monkeypatch.setenv("HOST_SECRET", "hush")
    (secret := tmp_path / "secret").write_text("hush")
    paths = [str(secret), str(ROOT), *map(str, list(Path.home().iterdir())[:50])]
    code = f"""
import glob, os
def reads(path):
    try:
        return open(path, "rb").read()
    except OSError:
        return b""
seen = [path for path in {paths!r} if os.access(path, os.R_OK)]
seen += [path for path in glob.glob("/proc/*/environ") if b"hush" in reads(path)]
result = seen, len(glob.glob("/proc/[0-9]*"))
"""
    assert grade(code, "assert result == ([], 2), result", None)[1:5] == (1, "correct", None, "")


def test_only_its_own_temporary_folders_can_be_written_and_they_start_empty(grade):
    code = """
import os, sys
folders = ["/", "/usr", "/etc", "/dev", sys.prefix, os.path.dirname(os.__file__), "/tmp", "."]
result = [folder for folder in folders if os.access(folder, os.W_OK)], os.listdir("/tmp")
open("/tmp/left", "w")
"""
    assert [grade(code, "assert result == (['/tmp', '.'], ['work']), result", None).detail for _ in range(2)] == [
        "",
        "",
    ]


def test_no_network_unless_the_task_needs_it(grade, name):
    with socket.create_server(("127.0.0.1", 0)) as server:
        code = f"import socket\nresult = socket.socket().connect_ex({server.getsockname()!r}) == 0"
        assert grade(code).reward == 0
        if name == "bubblewrap":  # A container's loopback is its own.
            assert grade(code, network=True).reward == 1


RUNAWAYS = {
    "an endless loop": ("while True: pass", {"time_limit"}),
    "a loop that ignores signals": (
        "import signal\nsignal.signal(signal.SIGXCPU, signal.SIG_IGN)\nwhile True: pass",
        {"time_limit"},
    ),
    "an endless sleep": ("import time\ntime.sleep(1e6)", {"time_limit"}),
    "a memory hog": ("hoard = []\nwhile True: hoard.append(b'x' * 10**7)", {"memory_limit"}),
    "a hog in many processes": (
        "import os, time\nfor _ in range(3): os.fork()\nhoard = b'x' * 10**8\ntime.sleep(9)",
        {"memory_limit"},
    ),
    "a flood of output": ("while True: print('x' * 10**5)", {"output_limit"}),
    "a flood of files": ("for n in range(10**6): open(f'f{n}', 'wb').write(bytes(10**7))", {"tests_failed"}),
    "a fork bomb": (
        "import os\nwhile True:\n    try: os.fork()\n    except OSError: pass",
        {"process_limit", "memory_limit", "time_limit"},
    ),
    "a crash": ("import ctypes\nctypes.string_at(0)", {"exited"}),
    "killing all it can": ("import os\nos.kill(-1, 9)\nos.kill(0, 9)", {"killed", "tests_failed"}),
}


@pytest.mark.parametrize("kind", RUNAWAYS)
def test_a_runaway_scores_0_and_leaves_nothing(grade, kind):
    code, reasons = RUNAWAYS[kind]
    marker, limits = uuid.uuid4().hex, {"seconds": 1} if kind == "an endless sleep" else {}
    stray = f"import subprocess\nsubprocess.Popen(['sh', '-c', 'sleep 999; : {marker}'], start_new_session=True)\n"
    verdict = grade(f"{stray}{code}\nresult = True", memory_mb=256, **limits)
    assert verdict[:2] == ("graded", 0) and verdict.reason in reasons, verdict
    assert processes_with(marker) == []


def test_a_limit_that_the_oracle_passes_too_is_the_task_s_fault(grade):
    assert grade("while True: pass", oracle="while 1: pass", seconds=0.5)[:3] == ("invalid_task", None, "oracle_fails")


def test_tests_leave_nothing_for_the_next_task(grade):
    leaves = "import builtins; builtins.left = 1; open('/tmp/left', 'w'); assert result"
    finds = "import builtins, os; assert result and not hasattr(builtins, 'left') and not os.path.exists('/tmp/left')"
    assert [grade("result = True", tests).reward for tests in (finds, leaves, finds, finds)] == [1] * 4


SURVEY = """
import ctypes, fcntl, os, resource, socket, sys
def read(path):
    return open(path).read()
listener = socket.create_server(("127.0.0.1", 8123)) if socket.socket().bind(("127.0.0.1", 8123)) is None else None
result = repr([
    os.listdir("/tmp"), os.listdir("/dev/shm"), os.listdir("."), os.stat("/tmp").st_mode, os.listxattr("/tmp"),
    sorted(os.listdir("/proc/self/fd")), sum(name.isdecimal() for name in os.listdir("/proc")), os.umask(0),
    read("/proc/self/limits"), read("/proc/sysvipc/shm"), os.nice(0), os.sched_getaffinity(0), os.sched_getscheduler(0),
    fcntl.fcntl(3, fcntl.F_GETFL), hasattr(sys, "left"), os.environ.get("LEFT"),
])
"""
LEFTOVERS = {
    "files": "for path in ('/tmp/x', '/dev/shm/x', 'x'): open(path, 'w')",
    "a locked folder": "os.mkdir('x'); open('x/y', 'w'); os.chmod('x', 0)",
    "a changed /tmp": "os.chmod('/tmp', 0o755); os.setxattr('/tmp', 'user.x', b'x')",
    "a process": "os.fork() or (os.setsid(), time.sleep(99))",
    "a process that will not end": "os._exit = lambda status: time.sleep(99)",
    "module state": "sys.left = os.environ['LEFT'] = 'x'; os.umask(0o777); os.dup2(0, 77)",
    "shared memory": "ctypes.CDLL(None).shmget(7, 4096, 0o1666)",
    "a port in use": "s = socket.create_server(('127.0.0.1', 8123)); c = socket.create_connection(('127.0.0.1', 8123)); s.accept()[0].close(); c.close()",
    "a lower priority": "os.setpriority(os.PRIO_PROCESS, 1, 19)",
    "one core": "os.sched_setaffinity(1, [min(os.sched_getaffinity(1))])",
    "lower limits": "resource.prlimit(1, resource.RLIMIT_AS, (1 << 29, 1 << 29))",
    "a channel that does not wait": "os._exit = lambda status, leave=os._exit: (os.set_blocking(3, False), leave(status))",
    "a channel that times out": "c = socket.socket(fileno=os.dup(3)); os._exit = lambda status, leave=os._exit: (c.setsockopt(1, socket.SO_RCVTIMEO, bytes(8) + (1).to_bytes(8, sys.byteorder)), leave(status))",
    "a forged clean bill": "os._exit = lambda status: [os.write(4, word) for word in (b'staying'.ljust(16), b'H' + bytes(4))] and time.sleep(99)",
}  # fmt: skip


def survey(grade):
    verdict = grade(f"{SURVEY}\nimport zlib\nresult = zlib.crc32(result.encode())", "assert not result, result", None)
    assert verdict.detail.rpartition(" ")[2].isdecimal(), verdict
    return verdict.detail


def test_a_submission_leaves_nothing_for_the_next(grade):
    as_new = survey(grade)
    for kind, code in LEFTOVERS.items():
        tries = f"import ctypes, os, resource, socket, sys, time\ntry:\n    {code}\nexcept OSError: pass\nresult = True"
        assert grade(tries, oracle=None).status == "graded"
        assert survey(grade) == as_new, kind


def test_nothing_of_an_earlier_grading_is_in_memory(grade):
    secret = uuid.uuid4().hex
    assert grade(f"def result(given): return '{secret}'", f"assert result('{secret}') == '{secret}'", None).reward == 1
    searches = f"""
import ctypes, re
def result():
    for line in open("/proc/self/maps").readlines():
        span, mode = line.split()[:2]
        start, end = (int(part, 16) for part in span.split("-"))
        if mode.startswith("rw") and re.search(rb"{secret[:16]}(?=.){secret[16:]}", (ctypes.c_char * (end - start)).from_address(start)):
            return True
    return False
"""
    assert grade(searches, "assert result() is False", None).detail == ""
    assert grade(f"{searches}\nheld = '{secret}'", "assert result() is True", None).detail == ""


def test_a_sandbox_that_is_left_as_new_is_used_again(grade):
    started = "result = open('/proc/1/stat').read().split()[21]"
    assert len({grade(started, "assert not result, result", None).detail for _ in range(3)}) == 1


def test_a_closed_sandbox_gives_no_score(name):
    pool = SandboxPool(name, sandbox_options(name).get("sandbox_image"))
    pool.executor_for()
    pool.close()
    grader = Grader("code", "plain", "function", 1, {"tests": "assert x", "names": ["x"]})
    assert grader.grade(Reply("```\nx = 1\n```"), Services(pool.executor_for))[:2] == ("infra_error", None)


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_run_leaves_nothing_and_resumes(name, ending, serve, cli, tmp_path):
    marker = uuid.uuid4().hex
    stuck = f"```python\nimport os\nos.system('sleep 999; : {marker}')\n```"
    model = serve(lambda request: stuck)
    import_example("humaneval/stubs.jsonl", tmp_path / "data")
    flags = [f"--{flag.replace('_', '-')}={value}" for flag, value in sandbox_options(name).items()]
    argv = ["run", tmp_path / "data", "-o", tmp_path / "run", *model.flags, *flags]
    with subprocess.Popen([sys.executable, "-m", "compendium", *argv], start_new_session=True) as process:
        wait_until(lambda: len(processes_with(marker)) >= 2)
        os.killpg(process.pid, ending)
    wait_until(lambda: not processes_with(marker), 60)
    if name == "docker" and ending == signal.SIGINT:
        assert containers_of(process.pid) == []
    model.script = lambda request: "```\npass\n```"
    assert cli(*argv, "--json").json.items() >= {"resumed": 0, "attempts": 2}.items()
    assert name != "docker" or containers_of(process.pid) == []


def test_code_through_the_commands(name, tmp_path):
    import_example("pytest/rows.jsonl", tmp_path / "data")
    oracle = next(compendium.read_specs(tmp_path / "data")).private.checks[0].oracle
    lines = [{"source_row": 0, "response": code} for code in (oracle, oracle.replace("pop()", "pop(0)"))]
    responses = write_lines(tmp_path / "r.jsonl", lines)
    compendium.grade(tmp_path / "data", responses, tmp_path / "run", encoding="file", **sandbox_options(name))
    assert [(row["reward"], row["detail"]) for row in table(tmp_path / "run")] == [
        (1, None),
        (0, "test_solution.py::test_order"),
    ]
