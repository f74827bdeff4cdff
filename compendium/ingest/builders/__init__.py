"""A builder does for a recipe what its expressions cannot. It may raise `Rejected`.

It gets the variables, and `beside` for the files that the row refers to.
"""

from collections.abc import Callable, Mapping
from typing import Any

from compendium.grading.registry import Registry

BUILDERS: Registry[Callable[[Mapping[str, Any]], Any]] = Registry(
    "builder",
    {
        "bfcl": "compendium.ingest.builders.bfcl:build",
        "constraints": "compendium.ingest.builders.constraints:build",
        "python-function": "compendium.ingest.builders.python_function:build",
        "workplace": "compendium.ingest.builders.workplace:build",
    },
)
