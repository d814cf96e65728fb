"""An MCP server that runs on version 1 or 2 of the SDK: `stdio`, or `serve PORT` for /mcp and /sse."""

import json
import os
import sys
from pathlib import Path

import uvicorn
from starlette.responses import Response

try:
    from mcp.server import MCPServer
except ImportError:
    from mcp.server.fastmcp import FastMCP as MCPServer

server, totals = MCPServer("counter", log_level="CRITICAL"), {}


@server.tool()
def add(name: str, amount: int) -> dict[str, int]:
    totals[name] = totals.get(name, 0) + amount
    return {"total": totals[name]}


@server.tool()
def total_as_text(name: str) -> str:
    return json.dumps({"total": totals[name]})


@server.tool()
def touch(name: str) -> str:
    Path(name).touch()
    return "done"


@server.tool()
def crash() -> str:
    os._exit(1)


def http_app():
    streamable, sse = server.streamable_http_app(), server.sse_app()

    async def app(scope, receive, send):
        if scope["type"] != "http":
            return await streamable(scope, receive, send)
        if scope["path"] == "/health":
            return await Response()(scope, receive, send)
        if (b"authorization", b"Bearer open-sesame-1234") not in scope["headers"]:
            return await Response(status_code=401)(scope, receive, send)

        async def receive_or_drop():
            """Closes the connection, with no response, on a call of the tool `drop_connection`."""
            message = await receive()
            if b"drop_connection" in message.get("body", b""):
                for connection in running.server_state.connections:
                    if connection.client == scope["client"]:
                        connection.transport.abort()
            return message

        return await (streamable if scope["path"] == "/mcp" else sse)(scope, receive_or_drop, send)

    return app


if sys.argv[1] == "stdio":
    server.run()
else:
    config = uvicorn.Config(
        http_app(), port=int(sys.argv[2]), log_level="critical", timeout_graceful_shutdown=1
    )
    running = uvicorn.Server(config)
    running.run()
