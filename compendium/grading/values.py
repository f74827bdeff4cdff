"""Equality of JSON values."""

from __future__ import annotations

from typing import Any


def same_scalar(expected: Any, found: Any) -> bool:
    """JSON has one type of number, so 1 is 1.0. Neither is true."""
    return bool(isinstance(expected, bool) == isinstance(found, bool) and expected == found)


def difference(expected: Any, found: Any, path: str = "$") -> str | None:
    """The first place where they differ. Keys may be in any order, and items may not."""
    if isinstance(expected, dict) and isinstance(found, dict):
        if expected.keys() != found.keys():
            return f"{path}: the key {min(expected.keys() ^ found.keys())!r} is missing or extra"
        inner = (difference(value, found[key], f"{path}.{key}") for key, value in expected.items())
    elif isinstance(expected, list) and isinstance(found, list) and len(expected) == len(found):
        inner = (difference(value, found[at], f"{path}[{at}]") for at, value in enumerate(expected))
    else:
        return None if same_scalar(expected, found) else f"{path} differs"
    return next(filter(None, inner), None)
