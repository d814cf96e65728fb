"""The prompt and the tools that the ordinary Python agents share."""

import os

import httpx

MODEL = "gpt-4.1-mini"
INSTRUCTIONS = "You are a shop's support agent. Look up the order and its payment before you refund it."
shop = httpx.Client(base_url=os.environ["SHOP_URL"])


def get_order(order_id: str) -> dict:
    """Look up an order."""
    return shop.get(f"/orders/{order_id}").raise_for_status().json()


def get_payment(order_id: str) -> dict:
    """Look up the payment for an order."""
    return shop.get(f"/payments/{order_id}").raise_for_status().json()


def create_refund(payment_id: str, amount: float) -> dict:
    """Refund an amount of a payment."""
    return shop.post("/refunds", json={"payment_id": payment_id, "amount": amount}).raise_for_status().json()


TOOLS = [get_order, get_payment, create_refund]
