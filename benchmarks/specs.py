"""Specs, numeric gradings and Harbor directories per CPU second, beside marin-taskcompendium.

The tasks and replies have the shape and length of those in the peer's script. Each side has a process of its own, as
what else is in memory slows the garbage collector. Imports are left out on both sides.
"""

import multiprocessing
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.measure import command, compare, least_cpu, peer
from compendium import TaskSpec, lower, read_specs
from compendium.grading.reply import Reply
from compendium.spec.private import Check, Private, VerifierSpec
from compendium.spec.public import Step
from compendium.spec.task import Source
from compendium.store.dataset import DatasetWriter
from compendium.store.location import Location

TASKS, DIRECTORIES = 10_000, 2_000


def gold(number: int) -> int:
    return (20 + number % 977) * (4 + number % 83) - number % 9


def build(number: int) -> TaskSpec:
    question = (
        f"Orchard {number} has {20 + number % 977} trees this autumn. Each tree bears {4 + number % 83} pears. "
        f"During the harvest the pickers see that {number % 9} pears are rotten and drop them. How many are left?"
    )
    answer = str(gold(number))
    return TaskSpec(
        id=f"pears-{number}",
        source=Source(dataset="pears", revision="1", row=number, importer="benchmark", importer_revision="1"),
        steps=(Step(instructions=question, answer_kind="number"),),
        private=Private(checks=(Check(verifier=VerifierSpec.of("number", expected=answer), oracle=answer),)),
    )


def write(specs: list[TaskSpec], folder: Path) -> None:
    writer = DatasetWriter(Location.of(folder))
    for spec in specs:
        writer.add(spec)
    writer.finish(name="pears")


def ours(folder: Path) -> dict[str, float]:
    storing = least_cpu(lambda: [build(number) for number in range(TASKS)])
    specs = [build(number) for number in range(TASKS)]
    storing += least_cpu(lambda: write(specs, folder / "all")) + least_cpu(lambda: list(read_specs(folder / "all")))
    assert list(read_specs(folder / "all")) == specs

    replies = [f"Multiply, then subtract.\nThe answer is {gold(number) + number % 2}" for number in range(TASKS)]

    def grade() -> list[float | None]:
        return [spec.grader("plain").grade(Reply(text)).reward for spec, text in zip(specs, replies, strict=True)]

    assert grade() == [1 - number % 2 for number in range(TASKS)]
    write(specs[:DIRECTORIES], folder / "few")
    lowering = least_cpu(lambda: lower(folder / "few", tempfile.mkdtemp(dir=folder), target="harbor"))
    return {
        "build_write_read": TASKS / storing,
        "grade_numeric": TASKS / least_cpu(grade),
        "harbor_dirs": DIRECTORIES / lowering,
    }


def main() -> None:
    # The newer release is the faster, and only the older has a Harbor exporter.
    releases = [command(*peer(name, "peer_upstream.py"))[0] for name in ("marin", "marin-harbor")]
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
        rates = fresh.submit(ours, Path(folder)).result()
    names = {
        "build_write_read": "Specs built, written and read",
        "grade_numeric": "Numeric gradings",
        "harbor_dirs": "Harbor directories",
    }
    for key, name in names.items():
        theirs, version = max((figures[f"{key}_per_s_cpu"] or 0, figures["version"]) for figures in releases)
        compare(f"{name} per CPU second", rates[key], f"marin-taskcompendium {version.partition('.dev')[0]}", theirs)


if __name__ == "__main__":
    main()
