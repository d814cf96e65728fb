"""A stand-in for a shop's order and refund API. It pays out for every refund that it cannot tell is a repeat."""

import sqlite3
from pathlib import Path

from aiohttp import web

from stormproxy.wire.json_values import parse, text_at

_ORDERS = {
    "A-1001": {"status": "shipped", "eta": "12 March", "amount": "$42.50", "note": "Leave it in the porch."},
    "B-2002": {"status": "delivered", "eta": "3 March", "amount": "$18.00", "note": "Ring the bell."},
}


class Shop:
    def __init__(self, database: Path) -> None:
        self._books = sqlite3.connect(database, isolation_level=None)
        self._books.execute("PRAGMA synchronous = OFF")
        self._books.execute("CREATE TABLE refunds (id INTEGER PRIMARY KEY, order_id, amount, key UNIQUE)")

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/orders/{id}", self._get_order),
            web.post("/refunds", self._refund),
            web.delete("/refunds", self._forget_refunds),
        ]

    def close(self) -> None:
        self._books.close()

    async def _get_order(self, request: web.Request) -> web.Response:
        number = request.match_info["id"]
        return (
            web.json_response({"order_id": number, **_ORDERS[number]})
            if number in _ORDERS
            else _no_such_order()
        )

    async def _refund(self, request: web.Request) -> web.Response:
        number = text_at(parse(await request.read()), "order_id")
        if number not in _ORDERS:
            return _no_such_order()
        key, amount = request.headers.get("idempotency-key"), _ORDERS[number]["amount"]
        # A key that was used before gives the earlier refund again.
        (row,) = self._books.execute(
            "INSERT INTO refunds (order_id, amount, key) VALUES (?, ?, ?) "
            "ON CONFLICT (key) DO UPDATE SET key = key RETURNING id, order_id, amount",
            (number, amount, key),
        )
        return web.json_response(
            {"refund_id": f"R{row[0]}", "order_id": row[1], "amount": row[2]}, status=201
        )

    async def _forget_refunds(self, _: web.Request) -> web.Response:
        return web.json_response({"deleted": self._books.execute("DELETE FROM refunds").rowcount})


def _no_such_order() -> web.Response:
    return web.json_response({"error": "no such order"}, status=404)
