"""Tools of every shape, for the tests of routed functions. `ran` lists the bodies that have run."""

import functools
import json
import urllib.request
from dataclasses import dataclass
from decimal import Decimal

ran = []


@dataclass(frozen=True)
class Receipt:
    order_id: str
    amount: Decimal
    note: str = "It takes five days."


class NoSuchOrder(LookupError):
    def __init__(self, order_id):
        super().__init__(f"There is no order {order_id}.")
        self.order_id = order_id


def tool(function):
    """Keeps its own reference to the function, as frameworks' decorators do."""
    return functools.partial(function)


@tool
def refund(order_id, amount=18, *, reason="broken"):
    ran.append("refund")
    if order_id == "none":
        raise NoSuchOrder(order_id)
    return Receipt(order_id, Decimal(amount))


@tool
async def get_order(order_id):
    ran.append("get_order")
    return {"order_id": order_id, "status": "shipped"}


def post(url, pause=lambda: None):
    pause()
    return json.load(urllib.request.urlopen(url, b"{}"))


async def fetch(client, url):
    return (await client.get(url)).json()


def connect():
    return iter([])
