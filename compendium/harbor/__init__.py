"""Plug-ins for Harbor, which job configs name as `compendium.harbor:NAME`. They load on use, as they need Harbor."""

from importlib import import_module
from importlib.util import find_spec
from typing import Any

from compendium.errors import CompendiumError

_HOMES = {
    "Bubblewrap": "environments",
    "Chat": "agent",
    "HostVerifier": "verifier",
    "NoContainer": "environments",
    "Simulator": "environments",
}
__all__ = list(_HOMES)

INSTALL = "Install Compendium with its `harbor` extra, under Python 3.12 or later: pip install '.[harbor]'."


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'compendium.harbor' has no attribute {name!r}")
    if find_spec("harbor") is None:
        raise CompendiumError(f"Harbor is not installed. {INSTALL}")
    return getattr(import_module(f"compendium.harbor.{_HOMES[name]}"), name)
