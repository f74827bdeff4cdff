"""Finds the folders that ship beside the code."""

from pathlib import Path
from typing import Literal


def resource(folder: Literal["importers", "lowerings", "schemas"]) -> Path:
    """Inside the package when installed from a wheel, and at the top of the checkout otherwise."""
    package = Path(__file__).resolve().parent
    installed = package / "_data" / folder
    return installed if installed.is_dir() else package.parent / folder


def bundled_importers() -> list[str]:
    return sorted(path.stem for path in resource("importers").glob("*.yaml"))
