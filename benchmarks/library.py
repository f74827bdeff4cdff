"""`verify` beside the grader alone, and the time to its first verdict in a new process."""

import subprocess
import sys
import time

from benchmarks.grading import gold, math_500
from benchmarks.measure import heading, least_cpu
from compendium import verify
from compendium.grading.grader import Grader
from compendium.grading.reply import Reply

COLUMNS = ("Work", "`verify`", "The grader alone", "Ratio")
FIRST_CALL = "import compendium; assert compendium.verify('So it is 42.', 42, kind='number')"


def seconds_to_start() -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, "-c", FIRST_CALL], check=True)
    return time.perf_counter() - start


def beside_the_grader() -> None:
    pairs = [(case.reply, gold(case.spec)) for case in math_500()]
    graders = [(Grader("math", "boxed", "math", 1, {"expected": expected}), reply) for reply, expected in pairs]
    for encoding in ("boxed", None):
        ours = theirs = float("inf")
        for _ in range(5):  # They take turns, so that a change in the machine's speed meets both.
            ours = min(ours, least_cpu(lambda name=encoding: [verify(*pair, encoding=name) for pair in pairs], 1))
            theirs = min(theirs, least_cpu(lambda: [grader.grade(Reply(reply)) for grader, reply in graders], 1))
        each = [f"{1e6 * seconds / len(pairs):.0f}" for seconds in (ours, theirs)]
        print(f"| MATH-500 with `encoding={encoding!r}`, µs of CPU | {' | '.join(each)} | {ours / theirs:.2f}× |")


def first_call() -> None:
    print(f"| A first call on a number, from start, in s | {min(seconds_to_start() for _ in range(5)):.2f} | | |")


def main() -> None:
    heading(*COLUMNS)
    beside_the_grader()
    first_call()


if __name__ == "__main__":
    main()
