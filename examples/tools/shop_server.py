"""An MCP server on stdio, whose tools call the shop's HTTP API."""

import os

import httpx
from mcp.server.fastmcp import FastMCP
from mcp.types import ToolAnnotations

server = FastMCP("shop", log_level="ERROR")
shop = httpx.Client(base_url=os.environ["SHOP_URL"])


@server.tool(annotations=ToolAnnotations(readOnlyHint=True))
def get_order(order_id: str) -> str:
    """Look an order up."""
    return shop.get(f"/orders/{order_id}").raise_for_status().text


@server.tool()
def refund_order(order_id: str) -> str:
    """Refund an order in full."""
    return shop.post("/refunds", json={"order_id": order_id}).raise_for_status().text


server.run()
