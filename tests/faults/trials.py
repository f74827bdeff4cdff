"""Puts one writing command through one kind of fault, many times, and prints how often the fault struck.

Usage: python -m tests.faults.trials FAULT COMMAND INPUTS OUTPUTS. Each try is a fork, so that it starts at once.
"""

import io
import json
import os
import random
import shutil
import signal
import sys
import threading
import time
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

import pyarrow.parquet as pq
from tqdm import tqdm

import compendium
from compendium.cli import main
from compendium.store import journal, tables
from tests.support.files import tree

TASKS = 40
COMMANDS = {
    "import": "import table {0}/sums.jsonl --prompt q --answer a --kind number -o {1}",
    "lower": "lower {0}/sums --target harbor -o {1}",
    "run": "run {0}/sums --agent oracle --encoding boxed,file -n 2 -o {1}",
    "grade": "grade {0}/sums {0}/said.jsonl -o {1}",
    "audit": "audit {0}/sums --encoding plain -o {1}",
    "tag": "tag {0}/sums -o {1}",
    "mix": "mix {0}/sums -o {1}",
    "compose": "compose {0}/sums -o {1}",
    "publish": "publish {0}/sums {1}",
    "build": "build {1}.yaml",
    "transcripts": "transcripts {0}/sums --runs {0}/run -o {1}.jsonl",
    "report": "report {0}/run --csv {1}.csv",
    "import_auto": "import auto {0}/named.jsonl -o {1}",
    "import_harbor": "import harbor {0}/harbor -o {1}",
    "lower_folder": "lower {0}/harbor --target harbor -o {1}",
    "save": "save {0}/sums {1}",
    "grow": "run {0}/sums --agent oracle -n 2 -o {1}",
}
"""`save` is `Dataset.save`, and `grow` gives a finished run more samples, which moves its rows."""
FEWER_KILLS = dict.fromkeys(("report", "import_auto", "import_harbor", "lower_folder", "save"), 10) | {"grow": 20}
"""The others are killed 50 times. These write through the same code as one of those."""
FILES = {"transcripts": "out.jsonl", "report": "out.csv"}


def perform(argv):
    if argv[0] != "save":
        return main(argv)
    try:
        own = compendium.Dataset.from_tasks([compendium.Task(instructions="Say 7.", kind="number", answer="7")])
        (compendium.Dataset.open(argv[1]) + own).save(argv[2])
    except compendium.CompendiumError as error:
        print(error, file=sys.stderr)
        return 2
    return 0


class Trial:
    def __init__(self, command, inputs, outputs):
        self.command, self.inputs, self.outputs, self.dice = (
            command,
            Path(inputs),
            Path(outputs),
            random.Random(command),
        )
        self.argv = [
            *COMMANDS[command].format(inputs, f"{outputs}/out").split(),
            "--json" if command == "report" else "-q",
        ]
        self.out = self.outputs / FILES.get(command, "out")
        self.log = self.inputs / f"{os.getpid()}.log"
        self.clear()
        with redirect_stdout(io.StringIO()):  # Loads all that it needs, so that a try is all work.
            perform(self.argv)
        self.clear()
        self.before = None
        self.before = self.held()
        start = time.monotonic()
        self.finish()
        self.seconds, self.whole = time.monotonic() - start, self.held()
        self.size = sum({path.stat().st_ino: 512 * path.stat().st_blocks for path in self.outputs.rglob("*")}.values())

    def clear(self):
        for path in self.outputs.iterdir():
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        source = {"importer": "table", "source": f"{self.inputs}/sums.jsonl", "prompt": "q", "answer": "a", "limit": 8}
        plan = {"name": "sums", "sources": [source | {"kind": "number"}], "destination": "out", "targets": []}
        (self.outputs / "out.yaml").write_text(json.dumps(plan))
        if self.command == "grow":
            shutil.copytree(self.inputs / "run", self.out)

    def start(self):
        if child := os.fork():
            return child
        code = 99
        try:
            with redirect_stdout(io.StringIO()), self.log.open("w") as log, redirect_stderr(log):
                code = perform(self.argv)
        except BaseException:
            sys.excepthook(*sys.exc_info())
        finally:
            os._exit(code)

    def wait(self, child):
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])

    def finish(self):
        if self.command == "transcripts" and self.out.exists():  # It never replaces a file.
            return
        assert self.wait(self.start()) in (0, int(self.command == "audit")), self.log.read_text()

    def held(self):
        """What a reader finds. None if there is no new output, or one that says that it is not finished."""
        if self.command in FILES:
            return self.out.read_bytes() if self.out.exists() else None
        manifest = json.loads(path.read_text()) if (path := self.out / "manifest.json").exists() else {}
        if not manifest or manifest.get("finished") is False or manifest.get("uploading"):
            return None
        if self.command in ("run", "grow"):
            columns = ["position", "lowering_id", "sample", "status", "reward", "messages"]
            rows = (
                row
                for shard in (self.out / "results").glob("*.parquet")
                for row in pq.ParquetFile(shard).read(columns, use_threads=False).to_pylist()
            )
            found = sorted(tuple(row.values()) for row in rows)
            return None if found == self.before else found
        return {name: data for name, data in tree(self.out).items() if not name.endswith(".partial")}

    def recovers(self):
        assert self.held() in (None, self.whole)
        self.finish()
        assert self.held() == self.whole

    def refused(self, code):
        said = self.log.read_text()
        assert code in (0, 1) or (code, said.count("\n")) == (2, 1), said
        return code == 2


def kill(trial):
    """Most kills find what an earlier one left."""
    kills = 0
    trial.clear()
    while kills < FEWER_KILLS.get(trial.command, 50):
        child = trial.start()
        time.sleep(trial.dice.random() * trial.seconds)
        os.kill(child, signal.SIGKILL)
        kills += (is_killed := trial.wait(child) == -signal.SIGKILL)
        assert trial.held() in (None, trial.whole)
        if not is_killed or not kills % 5:
            trial.recovers()
            trial.clear()
    return kills


def full_disk(trial):
    """OUTPUTS is on a small file system."""
    struck = 0
    for _ in range(5):
        trial.clear()
        free = os.statvfs(trial.outputs)
        room = trial.dice.randrange(trial.size * 3 // 4)
        (ballast := trial.outputs / "ballast").write_bytes(b"x" * (free.f_bavail * free.f_bsize - room))
        struck += trial.refused(trial.wait(trial.start()))
        ballast.unlink()
        trial.recovers()
    return struck


def twice(trial):
    struck = 0
    for _ in range(4):
        trial.clear()
        codes = [trial.wait(child) for child in [trial.start(), trial.start()]]
        assert min(codes) in (0, 1) and max(codes) <= 2, codes
        assert trial.held() == trial.whole
        struck += 2 in codes
    return struck


def corrupt_shard(trial):
    """A changed byte is refused, or is one that means nothing."""
    struck, shard = 0, trial.inputs / "sums" / "specs" / "part-00001.parquet"
    sound = shard.read_bytes()
    pages = len(sound) - 8 - int.from_bytes(sound[-8:-4], "little")
    for damaged in (
        sound[:-9],
        b"",
        *(sound[:at] + b"\xff" * 64 + sound[at + 64 :] for at in trial.dice.sample(range(pages), 4)),
    ):
        trial.clear()
        shard.write_bytes(damaged)
        if trial.refused(trial.wait(trial.start())):
            struck += 1
            assert "part-00001.parquet" in trial.log.read_text() and trial.held() is None
        elif trial.command not in ("lower", "audit", "publish"):  # The rest copy the bytes.
            assert trial.held() == trial.whole
        shard.write_bytes(sound)
    return struck


def failed_write(trial):
    """Each write to an object store fails in turn."""
    import fsspec
    from fsspec.implementations.local import LocalFileSystem

    class Store(LocalFileSystem):
        protocol, left = "store", 0

        @classmethod
        def _strip_protocol(cls, path):
            return super()._strip_protocol(str(path).removeprefix("store://"))

        def _counted(self):
            Store.left -= 1
            if not Store.left:
                raise ConnectionError("the store said 503")

        def pipe_file(self, path, *more, **given):
            self._counted()
            return super().pipe_file(path, *more, **given)

        def put_file(self, here, there, **given):
            self._counted()
            Path(there).parent.mkdir(parents=True, exist_ok=True)
            return super().put_file(here, there, **given)

    fsspec.register_implementation("store", Store)
    trial.argv = [f"store://{word}" if word.startswith(str(trial.out)) else word for word in trial.argv]
    trial.clear()
    trial.finish()
    trial.whole, struck = trial.held(), 0
    for nth in (1, 2, 3, 4, 5, 7, 11):
        trial.clear()
        Store.left = nth
        struck += trial.refused(trial.wait(trial.start()))
        Store.left = 0
        trial.recovers()
    return struck


if __name__ == "__main__":
    # tqdm's own lock is shared by forks, and one that is killed would keep it.
    tqdm.set_lock(threading.RLock())
    tqdm.monitor_interval = 0
    tables.SHARD_ROWS = journal.SHARD_ROWS = 16
    print(globals()[sys.argv[1]](Trial(*sys.argv[2:])))
