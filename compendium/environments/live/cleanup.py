"""Removes a killed process's containers. A live one runs its image's own command, and so would not end by itself."""

import os
import subprocess
import sys
from contextlib import suppress

from compendium.environments.docker_engine import LABEL, Engine, owner_labels

# A shell does the waiting, so that Python starts only if there is something to do.
_UNLESS_DISMISSED = 'read -r line || exec "$@"'


class CleanupOnDeath:
    """A process that waits on a pipe from this one. If that ends before `dismiss`, it removes what this one made."""

    def __init__(self) -> None:
        theirs, self._pipe = os.pipe()
        remove = [sys.executable, "-P", "-m", __name__, owner_labels()[LABEL]]
        try:
            # Its own session keeps from it the signals that end this process's group.
            self._process = subprocess.Popen(
                ["/bin/sh", "-c", _UNLESS_DISMISSED, "sh", *remove],
                stdin=theirs,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
        finally:
            os.close(theirs)

    def dismiss(self) -> None:
        with suppress(BrokenPipeError):
            os.write(self._pipe, b"\n")
        os.close(self._pipe)
        self._process.wait()


if __name__ == "__main__":
    Engine().remove_all(f"{LABEL}={sys.argv[1]}")
