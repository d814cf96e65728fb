"""A server of the official MCP SDK, on loopback, in a thread."""

import socket
import threading
from contextlib import contextmanager

import uvicorn
from mcp.server import MCPServer
from mcp.server.mcpserver import Context
from mcp.types import ToolAnnotations
from pydantic import BaseModel

from tests.support.proxy import wait_for


class Order(BaseModel):
    order_id: str
    status: str
    remark: str


@contextmanager
def mcp_server(sse=False, **options):
    """Gives its URL, and the list of the tools that have run."""
    server, ran = MCPServer("shop", log_level="CRITICAL"), []

    @server.tool(annotations=ToolAnnotations(read_only_hint=True))
    def get_order(order_id: str) -> Order:
        """Looks up one order by its id."""
        ran.append("get_order")
        return Order(order_id=order_id, status="shipped", remark="Left at the café next door.")

    @server.tool(annotations=ToolAnnotations(read_only_hint=False))
    def refund(order_id: str) -> str:
        ran.append("refund")
        return f"Refunded {order_id}"

    if sse:

        @server.tool()
        async def count(context: Context) -> str:
            for step in (1, 2):
                await context.report_progress(step, 2)
            return "counted"

    with socket.create_server(("127.0.0.1", 0)) as listener:
        app = server.sse_app(**options) if sse else server.streamable_http_app(**options)
        config = uvicorn.Config(app, log_level="critical", timeout_graceful_shutdown=1)
        running = uvicorn.Server(config)
        thread = threading.Thread(target=running.run, args=([listener],), daemon=True)
        thread.start()
        wait_for(lambda: running.started)
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/{'sse' if sse else 'mcp'}", ran
        finally:
            running.should_exit = True
            thread.join(10)
