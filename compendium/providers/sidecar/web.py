"""The sidecar's tools over HTTP: as an MCP server without sessions at /mcp, and as plain text at /tools/NAME.

MCP's own library is not used, so that a task with providers needs an image with Python and nothing else.
"""

from __future__ import annotations

import json
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler
from typing import Any, NamedTuple
from urllib.parse import unquote

from compendium.providers.sidecar import IS_OVER

_REVISIONS = ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05")
_LONGEST_BODY = 4 << 20


class Tools(NamedTuple):
    functions: Callable[[], list[dict[str, Any]]]
    call: Callable[[str, str], tuple[str, bool]]
    is_done: Callable[[], bool]


def _result(tools: Tools, method: str, given: dict[str, Any]) -> dict[str, Any] | None:
    if method == "initialize":
        revision = given.get("protocolVersion") if given.get("protocolVersion") in _REVISIONS else _REVISIONS[0]
        about = {"name": "task", "version": "1"}
        return {"protocolVersion": revision, "capabilities": {"tools": {}}, "serverInfo": about}
    if method == "tools/list":
        listed = (
            (one["name"], one["description"], one["parameters"] | {"type": "object"}) for one in tools.functions()
        )
        return {"tools": [{"name": name, "description": words, "inputSchema": shape} for name, words, shape in listed]}
    if method == "tools/call":
        text, failed = tools.call(str(given.get("name")), json.dumps(given.get("arguments") or {}))
        return {"content": [{"type": "text", "text": text}], "isError": failed}
    return {} if method == "ping" else None


def _mcp(tools: Tools, body: str) -> tuple[int, str]:
    try:
        request = json.loads(body)
        if "id" not in request.keys():  # noqa: SIM118  # A list has no keys, and is refused.
            return 202, ""
        result = _result(tools, request["method"], dict(request.get("params") or {}))
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError):
        return 400, json.dumps({"jsonrpc": "2.0", "id": None, "error": {"code": -32600, "message": "Invalid request"}})
    reply = {"error": {"code": -32601, "message": "Method not found"}} if result is None else {"result": result}
    return 200, json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply})


def handler_for(tools: Tools) -> type[BaseHTTPRequestHandler]:
    class Handler(BaseHTTPRequestHandler):
        def _send(self, status: int, text: str, kind: str = "text/plain; charset=utf-8") -> None:
            body = text.encode(errors="replace")
            self.send_response(status)
            self.send_header("Content-Type", kind)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def do_GET(self) -> None:
            self._send(405, "")

        def do_POST(self) -> None:
            length = self.headers.get("Content-Length", "")
            if not length.isdecimal() or len(length) > 9 or int(length) > _LONGEST_BODY:
                return self._send(413, f"Error: a call needs a Content-Length of at most {_LONGEST_BODY} bytes.\n")
            body = self.rfile.read(int(length)).decode(errors="replace")
            if self.path.rstrip("/") == "/mcp":
                return self._send(*_mcp(tools, body), "application/json")
            if not (name := unquote(self.path.removeprefix("/tools/"))):
                return self._send(200, "".join(json.dumps(one, ensure_ascii=False) + "\n" for one in tools.functions()))
            text, failed = tools.call(name, body)
            return self._send(400 if failed else 200, f"{text}\n" + f"{IS_OVER}\n" * (tools.is_done() and not failed))

        def log_message(self, *_: Any) -> None:
            pass

    return Handler
