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


def _header(kind=tarfile.REGTYPE, size=0, **fields):
    made = tarfile.TarInfo("a")
    made.type, made.size, made.pax_headers = kind, size, fields
    return made.tobuf(tarfile.PAX_FORMAT if fields else tarfile.GNU_FORMAT)


def _extended(body):
    return _header(tarfile.XHDTYPE, len(body)) + body + bytes(-len(body) % 512) + _header() + _END


def _sparse_with_more_to_come():
    block = bytearray(_header(tarfile.GNUTYPE_SPARSE))
    block[482] = 1
    block[148:156] = b"%06o\0 " % tarfile.calc_chksums(bytes(block))[0]
    return bytes(block)


_END = bytes(1024)
DAMAGED = {
    "a negative size": _header(size=-512) + _END,
    "a huge negative size": _header(size=-(1 << 70)) + _END,
    "a folder's negative size": _header(tarfile.DIRTYPE, -(1 << 40)) + _END,
    "noise for a header": _header() + b"x" * 512 + _END,
    "zeros for a header": _header() + bytes(512) + b"x" * 512 + _END,
    "cut between members": _header(),
    "cut in a member": _header(size=9) + b"x",
    "cut in a sparse member": _sparse_with_more_to_come(),
    "a time that is no number": _header(mtime="nan") + _END,
    "an endless time": _header(mtime="inf") + _END,
    "a huge extended header": _header(tarfile.XHDTYPE, 1 << 70),
    "a negative extended header": _header(tarfile.XHDTYPE, -1024) + _header() + _END,
    "a chain of long names": _header(tarfile.GNUTYPE_LONGNAME) * 2000,
    "a header of digits": _extended(b"1" * 20_000),
    "a field of digits": _header(comment="1" * 20_000) + _END,
    "many fields of digits": b"".join(_header(path=f"{n}/" + "1" * 4000) for n in range(20)) + _END,
    "a sparse member": _header(tarfile.GNUTYPE_SPARSE) + _END,
    "fields that overlap": _extended(b"2 " * 10_000 + b"=\n"),
    "many shared fields": tarfile.TarInfo.create_pax_global_header({f"k{n}": "" for n in range(99)}) + _header() + _END,
}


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
