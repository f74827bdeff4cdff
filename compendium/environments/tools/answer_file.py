"""`write_file` for a task with no workspace, where it only carries the answer."""

import json
import posixpath
from collections.abc import Mapping
from typing import Any

from compendium.providers.toolset import ToolError


def apply_call(function: Mapping[str, Any], files: dict[str, str]) -> str:
    """Carry out one tool call on `files`. Raises `ToolError`."""
    if function.get("name") != "write_file":
        raise ToolError(f"there is no tool {function.get('name')!r}. The one tool is write_file")
    arguments = function.get("arguments")
    try:
        # A number given as the content keeps its digits.
        arguments = json.loads(
            arguments if isinstance(arguments, str) else json.dumps(arguments),
            parse_float=str,
            parse_int=str,
            strict=False,
        )
    except (ValueError, RecursionError):
        raise ToolError("the arguments are not valid JSON") from None
    if not isinstance(arguments, dict) or not all(isinstance(arguments.get(name), str) for name in ("path", "content")):
        raise ToolError("write_file takes two strings, path and content")
    path = posixpath.normpath(arguments["path"])
    if path.split("/")[0] in ("", ".", ".."):
        raise ToolError("the path must be relative, and stay inside the workspace")
    files[path] = arguments["content"]
    return f"Wrote {path!a}."
