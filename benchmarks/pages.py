"""The time, peak memory and bytes read of `report` and of each page of `view`, on 1,000,000 attempts at as many tasks.

The run and its dataset are 50 renamed copies of a real one of 20,000. Each attempt has 1 KB of random transcript.
"""

import json
import os
import random
import subprocess
import tempfile
import time
import urllib.request
from pathlib import Path

import psutil
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

import compendium
from benchmarks.measure import COMPENDIUM
from benchmarks.specs import build, gold, write
from compendium.store.location import Location
from compendium.store.tables import write_shard

TASKS, COPIES, LAST = 20_000, 50, "pears-19999.49"
PAGES = ["runs/run", "runs/run?page=20000", "runs/run?outcome=failed&q=999", f"runs/run/attempts/{LAST}.plain/0"]
PAGES += ["datasets/data", "datasets/data?q=orchard+19999", f"datasets/data/tasks/{LAST}", "runs/run/report"]


def multiply(folder: Path, table: str, ids: dict[str, str], **counts: int) -> None:
    whole, names = pq.read_table(folder / table), [f"part-{copy:05d}.parquet" for copy in range(COPIES)]
    for copy, name in enumerate(names):
        changed = {
            key: pc.binary_join_element_wise(whole[next(iter(ids))], f".{copy}{end}", "") for key, end in ids.items()
        }
        if table == "results":
            said = [json.dumps([{"role": "assistant", "content": random.randbytes(500).hex()}]) for _ in range(TASKS)]
            changed |= {"position": pc.add(whole["position"], copy * TASKS), "messages": pa.array(said)}
        write_shard(
            Location.of(folder / table / name),
            pa.table({key: changed.get(key, whole[key]) for key in whole.schema.names}),
        )
    manifest = json.loads((folder / "manifest.json").read_text()) | counts
    manifest.get("shards", {})["specs"] = names
    (folder / "manifest.json").write_text(json.dumps(manifest))


def peak_of(pid: int) -> int:
    return int(Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0]) >> 10


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        write(list(map(build, range(TASKS))), (folder := Path(scratch)) / "data")
        lines = (json.dumps({"source_row": row, "response": str(gold(row) + row % 2)}) for row in range(TASKS))
        (folder / "lines.jsonl").write_text("\n".join(lines))
        compendium.grade(folder / "data", folder / "lines.jsonl", run := folder / "run", encoding="plain")
        multiply(folder / "data", "specs", {"id": ""}, specs=TASKS * COPIES)
        multiply(run, "results", {"task_id": "", "lowering_id": ".plain"}, planned=TASKS * COPIES)
        print(f"The run is {sum(path.stat().st_size for path in run.rglob('*.parquet')) >> 20} MB.")
        start, peak = time.monotonic(), 0
        with subprocess.Popen(
            [*COMPENDIUM, "report", run, "--html", folder / "report.html"], stdout=subprocess.DEVNULL
        ) as job:
            while not os.waitid(os.P_PID, job.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
                peak = peak_of(job.pid) if "VmHWM" in Path(f"/proc/{job.pid}/status").read_text() else peak
                time.sleep(0.02)
        print(f"| report | {time.monotonic() - start:.1f} s | {peak} MB |")
        with subprocess.Popen([*COMPENDIUM, "view", run, "--port", "0"], stderr=subprocess.PIPE, text=True) as server:
            try:
                url, process = server.stderr.readline().strip(), psutil.Process(server.pid)
                for page in PAGES:
                    start, before = time.monotonic(), process.io_counters().read_chars
                    urllib.request.urlopen(url + page).read()
                    read = (process.io_counters().read_chars - before) >> 20
                    seconds, peak = time.monotonic() - start, peak_of(server.pid)
                    print(f"| {page} | {seconds:.1f} s | {peak} MB so far | {read} MB read |")
            finally:
                server.terminate()


if __name__ == "__main__":
    main()
