"""Harbor task directories. Each runs alone on stock Harbor, with any stock agent and no install of Compendium."""

import json
import os
import re
import shlex
import zlib
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from compendium.compiler.bindings import is_plain
from compendium.compiler.lowering import Compiler, oracle_reply
from compendium.compiler.prompts import as_one_text
from compendium.compiler.targets import ExportJob
from compendium.errors import CompendiumError
from compendium.grading.bundle import grader_version, grader_zip
from compendium.grading.encodings import TOOL_CALL
from compendium.grading.encodings.source import SOURCE
from compendium.grading.in_task import IN_CONTAINER, JUDGE_VARIABLES
from compendium.grading.libraries import LIBRARIES
from compendium.grading.reply import ANSWER_FILE
from compendium.resources import resource
from compendium.spec.lowering import Lowering
from compendium.spec.portable import packed
from compendium.spec.task import TaskSpec

DEFAULT_IMAGE = "python:3.12-slim-bookworm@sha256:d50fb7611f86d04a3b0471b46d7557818d88983fc3136726336b2a4c657aa30b"
# Harbor hands this folder to the separate verifier container without being asked.
ANSWER_PATH = f"/logs/artifacts/{ANSWER_FILE}"


def instruction(compiler: Compiler, spec: TaskSpec, encoding: str) -> str:
    """Harbor has one instruction and no final message, so earlier turns are quoted and the reply goes to a file."""
    parts = [as_one_text(compiler.messages(spec, encoding, ANSWER_PATH))]
    if encoding != "file":
        parts.append(compiler.words.reply_in_file(ANSWER_PATH))
    text = "\n\n".join(parts) + "\n"
    # Harbor drops a first line that is a comment about a canary, but not after an empty line, which it drops instead.
    return f"\n{text}" if "canary" in text.partition("\n")[0].lower() else text


def _toml(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def _write(path: str, data: bytes, mode: int = 0o644) -> None:
    with open(path, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
        file.write(data)


def _pins(modules: list[tuple[str, ...]]) -> list[str]:
    names = {name for group in modules for name in group}
    return sorted(pin for name in names for pin in (LIBRARIES[name].pins if name in LIBRARIES else [name]))


class _SharedFile:
    """One file in many folders: hard-linked where the file system allows, and copied otherwise."""

    def __init__(self, data: bytes) -> None:
        self.data = data
        self.original: str | None = None

    def place(self, path: str) -> None:
        if self.original:
            try:
                os.link(self.original, path)
                return
            except OSError:  # No links here, or too many (ext4 stops at 65,000): later folders link to this copy.
                pass
        _write(path, self.data)
        self.original = path


class _Writer:
    def __init__(self, job: ExportJob, image: str) -> None:
        templates = Environment(
            loader=FileSystemLoader(resource("lowerings") / "harbor"),
            undefined=StrictUndefined,
            keep_trailing_newline=True,
            trim_blocks=True,
        )
        templates.filters |= {"toml": _toml, "shell": shlex.quote}
        templates.globals = {"image": image, "answer_path": ANSWER_PATH}
        templates.globals |= {"judge_variables": JUDGE_VARIABLES, "in_container": IN_CONTAINER}
        self.config, self.solve = templates.get_template("task.toml.j2"), templates.get_template("solve.sh.j2")
        self.test = templates.get_template("test.sh.j2").render().encode()
        self.grader = _SharedFile(grader_zip())
        self.dockerfile = templates.get_template("Dockerfile.j2")
        self._last: tuple[TaskSpec | None, str] = None, ""
        self.job, self.compiler, self.root = job, job.compiler, str(job.folder / "tasks")

    def _packed(self, spec: TaskSpec) -> str:
        """So that a directory can be imported again, alone."""
        if self._last[0] is not spec:
            self._last = spec, packed(spec)
        return self._last[1]

    def task(self, spec: TaskSpec, lowering: Lowering) -> None:
        folder, encoding = f"{self.root}/{lowering.id}", lowering.encoding
        needs, *modules = spec.verifier_for(encoding).requirements()
        # An image that the user names is taken to have the libraries.
        pins = [] if self.job.base_image else _pins(modules)
        os.mkdir(folder)
        _write(f"{folder}/task.toml", self.config.render(lowering=lowering, needs=needs, built=bool(pins)).encode())
        if pins:
            os.mkdir(f"{folder}/environment")
            _write(f"{folder}/environment/Dockerfile", self.dockerfile.render(pins=pins).encode())
        _write(f"{folder}/instruction.md", prompt := instruction(self.compiler, spec, encoding).encode())
        os.mkdir(f"{folder}/tests")
        about = {
            "lowering_id": lowering.id,
            "task_id": spec.id,
            "task_digest": lowering.task_digest,
            "grader_version": grader_version(),
        }
        stored: dict[str, Any] = {"about": about, "needs": needs, "grader": spec.grader(encoding)._asdict()}
        stored["instruction"] = zlib.crc32(prompt.replace(b"\r\n", b"\n"))
        _write(f"{folder}/tests/grader.json", f'{json.dumps(stored)[:-1]}, "spec": {self._packed(spec)}}}'.encode())
        _write(f"{folder}/tests/test.sh", self.test, 0o755)
        self.grader.place(f"{folder}/tests/grader.zip")
        if (reply := oracle_reply(spec, encoding)) is not None:
            os.mkdir(f"{folder}/solution")
            script = self.solve.render(reply=reply.files.get(ANSWER_FILE, reply.text))
            _write(f"{folder}/solution/solve.sh", script.encode(), 0o755)


def why_not(spec: TaskSpec, encoding: str) -> str | None:
    if not is_plain(spec) or spec.steps[0].images:
        return "the Harbor target carries no steps, workspaces, tools, users or images"
    is_native = spec.steps[0].functions and encoding in (TOOL_CALL, SOURCE)
    return "a stock Harbor agent cannot answer with a native tool call; use json or xml" if is_native else None


def write(job: ExportJob) -> dict[str, Any]:
    image = job.base_image or DEFAULT_IMAGE
    if not re.fullmatch(r"[A-Za-z0-9][\w.:/@-]*", image):
        raise CompendiumError(f"--base-image {image!r} is not an image's name. Give one like python:3.12-slim.")
    writer = _Writer(job, image)
    os.mkdir(writer.root)
    for spec, lowering in job.lowerings(why_not):
        writer.task(spec, lowering)
    return {"base_image": image, "grader_version": grader_version()}
