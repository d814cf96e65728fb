"""A stand-in shop with two reads and one write. It pays every refund that it cannot tell is a repeat."""

from aiohttp import web

ORDER = {
    "order_id": "B-2002",
    "item": "Glass teapot",
    "status": "delivered",
    "note": "Please ring the bell and leave the parcel with a neighbour.",
}
PAYMENT = {"order_id": "B-2002", "payment_id": "PAY-7731", "amount": 18.5, "currency": "USD"}


class Shop:
    def __init__(self):
        self.refunds, self.by_key = [], {}

    def routes(self):
        return [
            web.get("/orders/{order_id}", self.get_order),
            web.get("/payments/{order_id}", self.get_payment),
            web.post("/refunds", self.create_refund),
        ]

    async def get_order(self, request):
        return lookup(ORDER, request)

    async def get_payment(self, request):
        return lookup(PAYMENT, request)

    async def create_refund(self, request):
        asked, key = await request.json(), request.headers.get("Idempotency-Key")
        if asked.get("payment_id") != PAYMENT["payment_id"]:
            return web.json_response({"error": "no such payment"}, status=404)
        refund = self.by_key.get(key)
        if refund is None:
            refund = {"refund_id": f"RF-{5001 + len(self.refunds)}", "refunded": asked.get("amount")}
            self.refunds.append(refund)
        if key:
            self.by_key[key] = refund
        return web.json_response(refund, status=201)


def lookup(record, request):
    if request.match_info["order_id"] != record["order_id"]:
        return web.json_response({"error": "no such order"}, status=404)
    return web.json_response(record)
