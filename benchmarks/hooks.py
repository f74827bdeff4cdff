"""A trainer's batch of math replies through the verl hook, beside math-verify in a pool of processes, by the clock.

The batch is MATH-500's worked solutions, golds and near misses, each made distinct, and ten towers of powers. The peer
keeps its own limit of 5 s. Imports and the start of workers are left out on both sides.
"""

import importlib.util
import logging
import multiprocessing
import os
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from itertools import cycle, islice
from pathlib import Path

import pyarrow.parquet as pq
from math_verify import parse, verify

from benchmarks.grading import gold, math_500
from benchmarks.measure import SHARED, compare
from compendium import import_corpus, lower

BATCH, THREADS = 4_096, 8
TOWERS = [f"$\\boxed{{{n}^{{{n}^{{{n}^{{{n}}}}}}}}}$" for n in range(3, 13)]
_WARMING = "$\\boxed{\\sin(\\ln 7)}$"


def theirs(pair: tuple[str, str]) -> bool:
    logging.disable()
    return bool(verify(parse(f"$\\boxed{{{pair[0]}}}$"), parse(pair[1])))


def main() -> None:
    cases = [case._replace(reply=f"Try {n}. {case.reply}") for n, case in enumerate(islice(cycle(math_500()), BATCH))]
    for at, tower in zip(range(100, BATCH, 400), TOWERS, strict=True):
        cases[at] = cases[at]._replace(reply=tower, right=False)
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(THREADS) as threads:
        import_corpus("math", SHARED / "corpora/math500/test.jsonl", Path(folder, "tasks"))
        made = lower(Path(folder, "tasks"), export := Path(folder, "verl"), target="verl", encoding="boxed")
        rows = pq.read_table(export / "prompts.parquet").to_pylist()
        keys = {row["extra_info"]["task_id"]: row["reward_model"]["ground_truth"] for row in rows}
        spec = importlib.util.spec_from_file_location("hook", export / made["hook"])
        assert spec and spec.loader
        spec.loader.exec_module(hook := importlib.util.module_from_spec(spec))
        hook.compute_score("math", _WARMING, keys[cases[0].spec.id])
        start = time.perf_counter()
        scores = list(threads.map(lambda case: hook.compute_score("math", case.reply, keys[case.spec.id]), cases))
        ours = time.perf_counter() - start
    assert [score["score"] for score in scores] == [case.right for case in cases]
    cores = len(os.sched_getaffinity(0))
    with ProcessPoolExecutor(cores, multiprocessing.get_context("spawn")) as pool:
        list(pool.map(theirs, [("1", _WARMING)] * 4 * cores))
        start = time.perf_counter()
        list(pool.map(theirs, [(gold(case.spec), case.reply) for case in cases], chunksize=16))
        peer = time.perf_counter() - start
    what = f"{BATCH:,} math replies with ten towers, through the verl hook, per second"
    compare(what, BATCH / ours, "math-verify in a process pool", BATCH / peer)


if __name__ == "__main__":
    main()
