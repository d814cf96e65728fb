"""The two tools that the agents in this folder share."""

import os

import httpx

INSTRUCTIONS = "You are a shop's support agent. Look an order up before you act on it."
client = httpx.Client(base_url=os.environ["SHOP_URL"])


def get_order(order_id: str) -> str:
    """Look an order up."""
    return client.get(f"/orders/{order_id}").raise_for_status().text


def refund_order(order_id: str) -> str:
    """Refund an order in full."""
    return client.post("/refunds", json={"order_id": order_id}).raise_for_status().text
