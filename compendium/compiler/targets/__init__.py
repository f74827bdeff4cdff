"""A target writes lowerings in another system's format."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from compendium.compiler.lowering import Compiler, Refusal
from compendium.errors import CompendiumError
from compendium.grading.registry import Registry, RegistryError
from compendium.spec.lowering import Lowering
from compendium.spec.task import TaskSpec


@dataclass(frozen=True)
class ExportJob:
    folder: Path
    name: str
    digest: str
    """Both are the dataset's."""
    compiler: Compiler
    lowerings: Callable[[Refusal | None], Iterator[tuple[TaskSpec, Lowering]]]
    base_image: str | None
    episodes: bool


Target = Callable[[ExportJob], dict[str, Any]]
"""Writes every lowering under the job's folder, and returns what to add to the export's manifest."""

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
