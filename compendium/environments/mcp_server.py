"""A task's tools as an MCP server."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

from aiohttp import web
from mcp import types
from mcp.server import Server
from mcp.server.stdio import stdio_server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

Call = Callable[[dict[str, Any]], Awaitable[tuple[str, bool]]]
"""Is given a `name` and `arguments`, and returns the result and whether it is an error."""


def server_of(functions: list[dict[str, Any]], call: Call) -> Server[Any]:
    async def list_tools(*_: Any) -> types.ListToolsResult:
        tools = (
            types.Tool(name=f["name"], description=f["description"], input_schema=f["parameters"]) for f in functions
        )
        return types.ListToolsResult(tools=list(tools))

    async def call_tool(_: Any, request: types.CallToolRequestParams) -> types.CallToolResult:
        known = any(function["name"] == request.name for function in functions)
        text, failed = (
            await call({"name": request.name, "arguments": request.arguments})
            if known
            else ("Error: there is no such tool.", True)
        )
        return types.CallToolResult(content=[types.TextContent(text=text)], is_error=failed)

    return Server("compendium", on_list_tools=list_tools, on_call_tool=call_tool)


async def over_stdio(server: Server[Any]) -> None:
    async with stdio_server() as (reading, writing):
        await server.run(reading, writing, server.create_initialization_options())


@asynccontextmanager
async def over_http(server: Server[Any]) -> AsyncIterator[Callable[[web.Request], Awaitable[web.StreamResponse]]]:
    """A route for aiohttp. The SDK speaks ASGI, and without sessions each request has one whole response."""
    manager = StreamableHTTPSessionManager(server, json_response=True, stateless=True)

    async def route(request: web.Request) -> web.StreamResponse:
        if request.method != "POST":
            return web.Response(status=405, headers={"Allow": "POST"})
        incoming: asyncio.Queue[dict[str, Any]] = asyncio.Queue()
        incoming.put_nowait({"type": "http.request", "body": await request.read()})
        sent: list[Any] = []

        async def send(message: Any) -> None:
            sent.append(message)

        headers = [(name.lower(), value) for name, value in request.raw_headers]
        scope = {"type": "http", "method": "POST", "path": request.path, "query_string": b"", "headers": headers}
        await manager.handle_request(scope, incoming.get, send)
        given = {
            name.decode(): value.decode() for name, value in sent[0]["headers"] if name.lower() != b"content-length"
        }
        return web.Response(
            status=sent[0]["status"], headers=given, body=b"".join(part.get("body", b"") for part in sent[1:])
        )

    # The manager wraps whatever is raised inside it in a group.
    stack = AsyncExitStack()
    await stack.enter_async_context(manager.run())
    try:
        yield route
    finally:
        await stack.aclose()
