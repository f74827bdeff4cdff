"""The CPU time of auditing GSM8K beside that of an oracle run in every encoding, and how duplicate search grows.

The search is given made-up tasks of 40 words, of which one in 50 is a near copy. Its time includes sketching them, and
not making them. Each size has a process of its own, whose peak memory is reported.
"""

import json
import random
import resource
import sys
import tempfile
import time
from itertools import islice

from benchmarks.measure import COMPENDIUM, SHARED, command
from benchmarks.specs import build
from compendium import import_corpus
from compendium.curation.duplicates import Sketches, near_copies


def search(count: int) -> dict[str, float]:
    dice, words, model = random.Random(0), [f"word{number}" for number in range(5000)], build(0)

    def tasks():
        text = ""
        for number in range(count):
            text = f"{text} Think." if number % 50 == 49 else " ".join(dice.choices(words, k=40))
            yield model.model_copy(update={"steps": (model.steps[0].model_copy(update={"instructions": text}),)})

    sketches, seconds, made = Sketches(), 0.0, tasks()
    while batch := list(islice(made, 2000)):
        start = time.process_time()
        for spec in batch:
            sketches.add(spec)
        seconds += time.process_time() - start
    start = time.process_time()
    found = int((near_copies(sketches)[0] >= 0).sum())
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return {"seconds": seconds + time.process_time() - start, "found": found, "megabytes": peak}


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        data = import_corpus("gsm8k", f"{SHARED}/corpora/gsm8k/t*.jsonl", f"{folder}/data")["dataset"]
        oracle = ["run", data, "-o", f"{folder}/run", "--agent", "oracle", "--encoding", "all"]
        ran = command(*COMPENDIUM, *oracle, "-q", "--json")[1]
        audited = command(*COMPENDIUM, "audit", data, "-o", f"{folder}/audit", "-q", "--json", exits=(0, 1))[1]
    print(f"Audit {audited:.1f} s, oracle run {ran:.1f} s: {audited / ran:.1f}×")
    sizes = {count: command(sys.executable, "-m", __spec__.name, count)[0] for count in (100_000, 1_000_000)}
    for count, figures in sizes.items():
        print(f"{count:,} tasks:", "{found:,} near copies in {seconds:.1f} s and {megabytes:.0f} MB".format(**figures))


if __name__ == "__main__":
    print(json.dumps(search(int(sys.argv[1])))) if sys.argv[1:] else main()
