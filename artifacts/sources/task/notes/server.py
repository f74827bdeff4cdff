"""A notebook as an MCP server: over stdio, or over HTTP if it is given a port."""

import json
import sys

from mcp.server.mcpserver import MCPServer

server, notes = MCPServer("notes", log_level="ERROR"), {"Buy twine", "Paint the gate"}


@server.tool()
def list_notes() -> str:
    """List the notes."""
    return "\n".join(sorted(notes))


@server.tool()
def add_note(text: str) -> str:
    """Add a note."""
    notes.add(text)
    return "Added."


@server.tool()
def delete_note(text: str) -> str:
    """Delete the note that has this text."""
    notes.remove(text)
    return "Deleted."


@server.tool()
def dump() -> str:
    return json.dumps(sorted(notes))


if sys.argv[1:]:
    server.run("streamable-http", port=int(sys.argv[1]))
else:
    server.run()
