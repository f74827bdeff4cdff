"""Imports 100,000 archives of TaskTrove's shape, and reports the time, the cores kept busy and the peak memory.

Memory is the sum over the command and its workers, read ten times a second.
"""

import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from tests.support.archives import FOOTER, clean, write

ARCHIVES, DIFFERENT = 100_000, 2_000


def main() -> None:
    options = "\n".join(f"{letter}: The crop of bed {letter}, sown in spring" for letter in "ABCDEFGHIJ")
    files = {"environment/Dockerfile": "FROM python:3.12-slim\n", "tests/test.sh": "verify\n"}
    made = [
        clean(f"Which is in row {n}?\n{options}{FOOTER}", files, mode="mcq", expected="C") for n in range(DIFFERENT)
    ]
    with tempfile.TemporaryDirectory() as folder:
        source = write(Path(folder) / "tasks.parquet", made * (ARCHIVES // DIFFERENT))
        argv = [sys.executable, "-m", "compendium", "import", "tasktrove", source, "-q", "-o", f"{folder}/data"]
        start, peak, cpu = time.monotonic(), 0, {}
        with subprocess.Popen(argv) as command:
            while command.poll() is None:
                with suppress(psutil.Error):
                    family = [first := psutil.Process(command.pid), *first.children()]
                    peak = max(peak, sum(process.memory_info().rss for process in family))
                    cpu |= {process.pid: sum(process.cpu_times()[:2]) for process in family}
                time.sleep(0.1)
        seconds = time.monotonic() - start
    print(f"{seconds:.0f} s, {sum(cpu.values()) / seconds:.2f} cores busy, {peak / 1e6:.0f} MB at most")


if __name__ == "__main__":
    main()
