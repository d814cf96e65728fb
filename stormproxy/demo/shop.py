"""A stand-in for a shop's order and refund API. It pays out for every refund that it cannot tell is a repeat."""

from aiohttp import web

from stormproxy.wire.json_values import Object, parse, text_at

_ORDERS = {
    "A-1001": {"status": "shipped", "eta": "12 March", "amount": "$42.50", "note": "Leave it in the porch."},
    "B-2002": {"status": "delivered", "eta": "3 March", "amount": "$18.00", "note": "Ring the bell."},
}


class Shop:
    def __init__(self) -> None:
        self.refunds: list[Object] = []
        self._by_key: dict[str, Object] = {}

    def routes(self) -> list[web.RouteDef]:
        return [web.get("/orders/{id}", self._get_order), web.post("/refunds", self._refund)]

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
        key = request.headers.get("idempotency-key", "")
        if (refund := self._by_key.get(key)) is None:
            refund = {
                "refund_id": f"R{len(self.refunds) + 1}",
                "order_id": number,
                "amount": _ORDERS[number]["amount"],
            }
            self.refunds.append(refund)
            if key:
                self._by_key[key] = refund
        return web.json_response(refund, status=201)


def _no_such_order() -> web.Response:
    return web.json_response({"error": "no such order"}, status=404)
