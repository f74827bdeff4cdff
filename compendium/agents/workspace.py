"""The in-memory workspace behind the `write_file` tool."""

import json
import posixpath
from collections.abc import Mapping
from typing import Any


def apply_call(function: Mapping[str, Any], files: dict[str, str]) -> str:
    """Carry out one tool call on `files`. The result is for the model, so a bad call gets words, not an error."""
    if function.get("name") != "write_file":
        return f"Error: there is no tool {function.get('name')!r}. The one tool is write_file."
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
        return "Error: the arguments are not valid JSON."
    if not isinstance(arguments, dict) or not all(isinstance(arguments.get(name), str) for name in ("path", "content")):
        return "Error: write_file takes two strings, path and content."
    path = posixpath.normpath(arguments["path"])
    if path.split("/")[0] in ("", ".", ".."):
        return "Error: the path must be relative, and stay inside the workspace."
    files[path] = arguments["content"]
    return f"Wrote {path!a}."
