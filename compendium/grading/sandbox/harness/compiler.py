"""Compiles a submission, and sends the host the files that it runs from. Nothing of the submission's runs here."""

import os
import subprocess

from compendium.grading.sandbox.harness.leftovers import CACHE
from compendium.grading.sandbox.harness.supervisor import end_if_killed
from compendium.grading.sandbox.harness.wire import FAILED, INVALID, PASSED, leave, send, set_up

_BUILT = "built"


def _built_files() -> bytes:
    """Return each file as a line of its length and its path, and then its data."""
    parts = []
    for folder, _, names in os.walk(_BUILT):
        for name in names:
            with open(path := os.path.join(folder, name), "rb") as file:
                data = file.read()
            parts.append(b"%d %s\n%s" % (len(data), os.fsencode(os.path.relpath(path, _BUILT)), data))
    return b"".join(parts)


def main() -> None:
    settings = set_up()
    os.mkdir(_BUILT)
    here = os.getcwd()
    # Where sandboxes share /tmp, each has its own user.
    cache = f"/tmp/{CACHE}" if os.getppid() == 1 else f"{here}/{CACHE}"
    environment = os.environ | settings["environment"] | {"HOME": here, "TMPDIR": here, "XDG_CACHE_HOME": cache}
    try:
        done = subprocess.run(settings["command"], env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    except (FileNotFoundError, PermissionError) as error:
        send(INVALID, str(error).encode())
        leave()
    end_if_killed(done.returncode)
    if done.returncode:
        send(FAILED, done.stdout[:2_000])
    else:
        send(PASSED, _built_files())
    disk = os.statvfs(here)
    if os.path.isdir(cache) and disk.f_bfree < disk.f_blocks / 2:  # The next build might find no room.
        os._exit(0)
    leave()
