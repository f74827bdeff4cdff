"""Imports 100,000 archives of TaskTrove's shape, and reports the time, the cores kept busy and the peak memory."""

import tempfile
from pathlib import Path

from benchmarks.measure import cost_of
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
        seconds, cpu, megabytes = cost_of("import", "tasktrove", source, "-q", "-o", f"{folder}/data")
    print(f"{ARCHIVES:,} archives: {seconds:.0f} s, {cpu / seconds:.2f} cores busy, {megabytes:.0f} MB at most")


if __name__ == "__main__":
    main()
