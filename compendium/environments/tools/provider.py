"""A provider as a task's tools."""

import json
import os
import traceback
from collections.abc import Mapping
from typing import Any

from compendium.environments.tools import ToolError, Toolset
from compendium.errors import clip
from compendium.grading.context import Fault, InvalidTask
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
        except Exception as error:
            where = traceback.extract_tb(error.__traceback__)[-1]
            at = f"{os.path.basename(where.filename)}, line {where.lineno}"
            raise Fault("provider_failed", f"the tool {name!r} raised {clip(repr(error), 200)} at {at}") from None

    async def state(self) -> Any:
        return self._provider.state()
