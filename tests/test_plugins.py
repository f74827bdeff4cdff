"""An outside package adds each kind of part with one file and one line."""

import json
import os
import subprocess
import sys

from tests.support.files import table, write_folder, write_lines
from tests.support.needs import program

FILES = {
    "rhymes.yaml": json.dumps(
        {"columns": {"q": "q", "a": "a"}, "kind": "text", "instructions": "q", "answer": "a"}
        | {"verifier": {"kind": "rhymes", "settings": {"ending": "'oat'"}}}
    ),
    "verifier.py": """
from dataclasses import dataclass
from compendium import Context, Status, Verdict

@dataclass(frozen=True)
class Rhymes:
    ending: str
    version = 1

    def verify(self, answer: str, context: Context) -> Verdict:
        return Verdict(Status.GRADED, answer.endswith(self.ending), metrics={"length": len(answer)})
""",
    "encoding.py": """
from compendium import Decoded, NoAnswer, Reply

class Arrow:
    kinds, words = frozenset({"text"}), "Write => and then {{ what }}."

    def encode(self, answer, kind):
        return Reply(f"=> {answer}")

    def decode(self, reply, kind):
        _, arrow, answer = reply.text.rpartition("=> ")
        return Decoded(answer) if arrow else NoAnswer("no_arrow")

ARROW = Arrow()
""",
    "target.py": """
def write(job):
    (job.folder / "prompts.txt").write_text("".join(one.messages[-1]["content"] for _, one in job.lowerings()))
""",
    "sandbox.py": """
import os, socket, subprocess, sys
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

class Noted:
    name = "noted"

    def __init__(self, image, private):
        pass

    @contextmanager
    def start(self, job):
        Path("started").touch()
        walls = "--ro-bind / / --proc /proc --dev /dev --perms 1777 --tmpfs /tmp --unshare-pid --unshare-net --as-pid-1"
        argv = ["bwrap", *walls.split(), os.path.realpath(sys.executable), "-c", job.source]
        ours, theirs = socket.socketpair()
        with theirs:
            child = subprocess.Popen(argv, stdin=theirs, stdout=theirs, stderr=theirs, cwd="/", env=job.environment)
        with child, ours:
            yield SimpleNamespace(socket=ours, read=lambda: ours.recv(65536), wait=child.wait)

    def close(self):
        pass
""",
    "__init__.py": "",
}
LINES = """
[compendium.importers]
rhymes = outside:rhymes.yaml
[compendium.verifiers]
rhymes = outside.verifier:Rhymes
[compendium.encodings]
arrow = outside.encoding:ARROW
[compendium.targets]
text = outside.target:write
[compendium.sandboxes]
noted = outside.sandbox:Noted
"""


def test_an_importer_a_verifier_an_encoding_a_target_and_a_sandbox(cli, tmp_path):
    def command(words):
        argv = [sys.executable, "-P", "-m", "compendium", *words.split()]
        path = os.pathsep.join([str(tmp_path / "site"), *filter(None, [os.environ.get("PYTHONPATH")])])
        subprocess.run(argv, cwd=tmp_path, env=os.environ | {"PYTHONPATH": path}, check=True)

    write_folder(tmp_path / "site" / "outside", FILES)
    write_folder(
        tmp_path / "site" / "outside-1.dist-info",
        {"METADATA": "Name: outside\nVersion: 1\n", "entry_points.txt": LINES},
    )
    write_lines(tmp_path / "rows.jsonl", [{"q": "Rhyme with boat.", "a": "goat"}])
    said = [{"source_row": 0, "encoding": "arrow", "response": text} for text in ("=> coat", "=> sea", "coat")]
    write_lines(tmp_path / "said.jsonl", said)
    command("import rhymes rows.jsonl -o data")
    command("grade data said.jsonl -o run")
    assert [row["reward"] for row in table(tmp_path / "run")] == [1, 0, None]
    assert "length: mean 3.500 over 2 attempts" in cli("report", tmp_path / "run").out
    for _ in ("made", "replaced"):
        command("lower data -o export --target text --encoding arrow")
    assert (tmp_path / "export" / "prompts.txt").read_text().startswith("Rhyme with boat.\n\nWrite => and then")

    program("bwrap")
    row = {
        "task_id": "0",
        "prompt": "def one():\n    'Give 1.'\n",
        "canonical_solution": "    return 1\n",
        "entry_point": "one",
    }
    write_lines(tmp_path / "code.jsonl", [row | {"test": "def check(candidate):\n    assert candidate() == 1\n"}])
    command("import humaneval code.jsonl -o code")
    command("run code -o ran --agent oracle --sandbox noted")
    assert (table(tmp_path / "ran")[0]["reward"], (tmp_path / "started").exists()) == (1, True)
