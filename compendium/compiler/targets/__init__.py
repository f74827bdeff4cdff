"""A target writes lowerings in another system's format."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, TypeVar

from compendium.compiler.lowering import Compiler, Refusal
from compendium.errors import CompendiumError
from compendium.grading.registry import Registry, RegistryError
from compendium.spec.lowering import Lowering
from compendium.spec.task import TaskSpec
from compendium.store.dataset import Dataset, Part
from compendium.store.inventory import HashedFolders
from compendium.workers import Workers

T = TypeVar("T")


@dataclass(frozen=True)
class _Each(Generic[T]):
    dataset: Dataset
    compiler: Compiler
    why_not: Refusal | None
    make: Callable[[TaskSpec, Lowering], T]

    def __call__(self, part: Part) -> tuple[list[tuple[str, T]], Counter[str], int]:
        skipped = Counter[str]()
        made = [
            (lowering.encoding, self.make(spec, lowering))
            for spec, digest in self.dataset.with_digests(part)
            for lowering in self.compiler.lowerings(spec, skipped, self.why_not, digest)
        ]
        return made, skipped, part.rows


def _pair(spec: TaskSpec, lowering: Lowering) -> tuple[TaskSpec, Lowering]:
    return spec, lowering


@dataclass(frozen=True)
class ExportJob:
    """What a target is handed. It writes under `folder`, and reads `name` and either `lowerings` or `each`."""

    folder: Path
    dataset: Dataset
    compiler: Compiler
    base_image: str | None
    episodes: bool
    advance: Callable[[int], object]
    written: Counter[str] = field(default_factory=Counter)
    """By encoding."""
    skipped: Counter[str] = field(default_factory=Counter)
    hashed: HashedFolders = field(default_factory=HashedFolders)

    @property
    def name(self) -> str:
        return str(self.dataset.manifest["name"])

    def lowerings(self, why_not: Refusal | None = None) -> Iterator[tuple[TaskSpec, Lowering]]:
        """In order. `why_not` gives the reason to skip a task in an encoding, which is then counted."""
        return self._made(Workers(), _pair, why_not)

    def each(self, make: Callable[[TaskSpec, Lowering], T], why_not: Refusal | None = None) -> Iterator[T]:
        """What `make` gives for each of `lowerings`. It runs on every core, so both must be able to be pickled."""
        size = self.dataset.manifest["specs"] * len(self.compiler.encodings or "1")
        return self._made(Workers.of("local", size // 4, self.dataset.folder), make, why_not)

    def _made(self, workers: Workers, make: Callable[[TaskSpec, Lowering], T], why_not: Refusal | None) -> Iterator[T]:
        with closing(workers.map(_Each(self.dataset, self.compiler, why_not, make), self.dataset.parts())) as parts:
            for made, skipped, specs in parts:
                self.skipped.update(skipped)
                self.written.update(encoding for encoding, _ in made)
                yield from (one for _, one in made)
                self.advance(specs)


Target = Callable[[ExportJob], dict[str, Any] | None]
"""Writes every lowering under the job's folder, and may return what to add to the export's manifest."""

TRAINERS = ("verl", "trl", "skyrl", "verifiers")
TARGETS: Registry[Target] = Registry(
    "target",
    {
        "harbor": "compendium.compiler.targets.harbor.export:write",
        "chat": "compendium.compiler.targets.chat:write",
        **{name: f"compendium.compiler.targets.trainers:{name}" for name in TRAINERS},
    },
)


def target_named(name: str) -> Target:
    try:
        return TARGETS[name]
    except RegistryError as error:
        raise CompendiumError(f"target: {error}") from None
