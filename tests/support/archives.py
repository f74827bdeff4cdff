"""Rows in the shape of TaskTrove's. Run as a module, it writes the example."""

import io
import json
import tarfile

import pyarrow as pa
import pyarrow.parquet as pq

from tests.support.examples import SOURCES

FOOTER = "\n## Submitting the answer\nPut it in /app/answer.txt, for the verifier."


def archive(files, *others):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as tar:
        for name, text in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(data := text.encode())
            tar.addfile(member, io.BytesIO(data))
        for member in others:
            tar.addfile(member)
    return packed.getvalue()


def _toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {_toml(member)}" for key, member in value.items()) + "}"
    return f"[{', '.join(map(_toml, value))}]" if isinstance(value, list) else json.dumps(value)


def clean(prompt, files=None, **table):
    config = "".join(f"{key} = {_toml(value)}\n" for key, value in table.items())
    given = {"./instruction.md": prompt, "task.toml": 'version = "1.0"', "tests/verifier.toml": config}
    return archive(given | (files or {}))


def raw(prompt, **data):
    return archive({"instruction.md": prompt + FOOTER, "tests/verifier_data.json": json.dumps(data)})


def write(path, archives, solutions=None):
    columns = {"path": [f"task-{at}" for at in range(len(archives))], "task_binary": archives}
    pq.write_table(pa.table(columns | ({"solution_binary": solutions} if solutions else {})), path)
    return path


if __name__ == "__main__":
    write(
        SOURCES / "tasktrove" / "tasks.parquet",
        [
            clean(f"Sort pea, fig and oat.{FOOTER}", mode="exact", expected=["fig", "oat", "pea"]),
            clean("Describe a bed in XML, with a crop.", mode="xml-elements", required=["crop"]),
            clean("Greet a visitor.", mode="judge", rubric="labels", label_scores={"warm": 1, "cold": 0}),
            raw("Which is a root?\nA: Leek\nB: Parsnip", expected_answer="B", output_regex="Answer: (.)"),
        ],
    )
