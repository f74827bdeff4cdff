"""A provider as a task's tools."""

import json
from collections.abc import Mapping
from typing import Any

from compendium.environments.tools import ToolError, Toolset
from compendium.grading.context import InvalidTask
from compendium.providers import PROVIDERS
from compendium.spec.private import Seed


class Provided(Toolset):
    def __init__(self, name: str, seed: Seed) -> None:
        settings = json.loads(json.dumps(seed.settings))  # A copy, so that no provider can share state through it.
        try:
            self._provider = PROVIDERS[name](settings, {file.path: file.read() for file in seed.files})
        except ValueError as error:
            raise InvalidTask("bad_seed", f"{name}: {error}") from None
        self.functions = self._provider.functions()

    async def call(self, name: str, arguments: Mapping[str, Any], seconds: float) -> str:
        try:
            return self._provider.call(name, arguments)
        except ValueError as error:
            raise ToolError(str(error)) from None

    async def state(self) -> Any:
        return self._provider.state()
