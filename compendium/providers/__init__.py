"""Tools with a state, such as a simulated office. Like `grading/`, this folder needs only Python 3.10."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, ClassVar, Protocol

from compendium.grading.registry import Registry


class Provider(Protocol):
    """One is made for each attempt. `Toolbox` gives a class all of this but `state`."""

    version: ClassVar[str]

    def __init__(self, settings: Mapping[str, Any], files: Mapping[str, bytes]) -> None:
        """From its seed, which it must not change. Raises `ValueError` for a seed that cannot be used."""

    @classmethod
    def functions(cls) -> list[dict[str, Any]]:
        """Each tool's `name`, `description` and `parameters`."""

    def call(self, name: str, arguments: Mapping[str, Any]) -> str:
        """Must be quick. `ValueError` is for the agent's mistakes, and any other exception is a fault."""

    def state(self) -> Any:
        """JSON that is equal for two states exactly when a task should not tell them apart."""


PROVIDERS: Registry[type[Provider]] = Registry(
    "provider",
    {
        "workplace": "compendium.providers.workplace:Workplace",
        "tau-mock": "compendium.providers.tau.mock:Mock",
        "tau-retail": "compendium.providers.tau.retail:Retail",
    },
)
