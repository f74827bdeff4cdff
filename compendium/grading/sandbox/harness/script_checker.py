"""Runs a task's own script, and reports the last line that it prints.

The script reads the answer at `$ANSWER_FILE`. `run-submission ARG…` runs the answer in the other sandbox, with the
command's input, output and exit status.
"""

import os
import socket
import subprocess
import sys
import threading

from compendium.grading.sandbox.harness.remote import finish
from compendium.grading.sandbox.harness.supervisor import end_if_killed
from compendium.grading.sandbox.harness.wire import FAILED, PASSED, RUN, receive, send, set_up

_COMMAND = """#!{python}
import marshal, socket, sys
link = socket.socket(socket.AF_UNIX)
link.connect({path!r})
link.sendall(marshal.dumps((sys.argv[1:], sys.stdin.buffer.read(), {{}}), 2))
link.shutdown(socket.SHUT_WR)
status, _, output = link.makefile("rb").read().partition(b"\\n")
sys.stdout.buffer.write(output)
sys.exit(status != b"0" and (status.isdigit() and int(status[:3]) % 256 or 1))
"""


def _serve(listener: socket.socket) -> None:
    while True:
        with listener.accept()[0] as link:
            send(RUN, link.makefile("rb").read())
            reply = receive()[1]
            try:
                link.sendall(reply)
            except OSError:  # The script stopped waiting.
                continue


def main() -> None:
    settings = set_up()
    tools = os.path.abspath(".compendium")
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(f"{tools}/socket")
    listener.listen()
    threading.Thread(target=_serve, args=(listener,), daemon=True).start()
    with open(f"{tools}/run-submission", "w") as file:
        file.write(_COMMAND.format(python=sys.executable, path=f"{tools}/socket"))
    os.chmod(file.name, 0o700)
    os.symlink(sys.executable, f"{tools}/python3")
    environment = os.environ | {"PATH": f"{tools}:{os.environ['PATH']}", "ANSWER_FILE": f"{tools}/answer"}
    program = sys.executable if settings["path"].endswith(".py") else "bash"
    with open(f"{tools}/output", "w+", errors="replace") as output:
        done = subprocess.run([program, settings["path"]], stdout=output, stderr=subprocess.PIPE, env=environment)
        output.seek(0)
        last = output.read().strip().rpartition("\n")[2]
    end_if_killed(done.returncode)
    if done.returncode:
        finish(FAILED, f"the script ended with status {done.returncode}: {done.stderr[-300:].decode(errors='replace')}")
    finish(PASSED, last)
