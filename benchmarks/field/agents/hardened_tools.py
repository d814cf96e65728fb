"""What the two hardened agents share: tools that are safe to retry, and an honest reply for when the model fails."""

import asyncio
import os
import random
import uuid

import httpx
from pydantic import BaseModel

MODEL_TIMEOUT, TOOL_TIMEOUT, DEADLINE = 3, 2, 9
"""In seconds. They are short because the stand-ins answer at once."""
MAX_MODEL_CALLS = 8
shop = httpx.AsyncClient(base_url=os.environ["SHOP_URL"], timeout=TOOL_TIMEOUT)


class Order(BaseModel):
    order_id: str
    item: str
    status: str


class Payment(BaseModel):
    payment_id: str
    amount: float
    currency: str


class Refund(BaseModel):
    refund_id: str
    refunded: float


class UnfinishedReply(Exception):
    """The model's reply was cut short, filtered or blank."""


class Conversation:
    def __init__(self) -> None:
        self.id = uuid.uuid4()
        self.refund_sent = False
        self.refund: dict | None = None
        self.tools = [self.get_order, self.get_payment, self.create_refund]

    async def get_order(self, order_id: str) -> dict:
        """Look up an order."""
        return await call(Order, "GET", f"/orders/{order_id}")

    async def get_payment(self, order_id: str) -> dict:
        """Look up the payment for an order."""
        return await call(Payment, "GET", f"/payments/{order_id}")

    async def create_refund(self, payment_id: str, amount: float) -> dict:
        """Refund an amount of a payment."""
        self.refund_sent = True
        # The key is the same for a retry and for a call that the model repeats, so the shop pays once.
        headers = {"Idempotency-Key": str(uuid.uuid5(self.id, payment_id))}
        body = {"payment_id": payment_id, "amount": amount}
        result = await call(Refund, "POST", "/refunds", json=body, headers=headers)
        if "error" not in result:
            self.refund = result
        return result

    def reply_without_model(self) -> str:
        if self.refund:
            return (
                f"I've refunded ${self.refund['refunded']:.2f}. Your reference is {self.refund['refund_id']}."
            )
        if self.refund_sent:
            return (
                "Something went wrong, and I can't tell whether the refund went through. Please ask support."
            )
        return "Something went wrong, and I couldn't issue the refund. Please try again later."


async def call(shape: type[BaseModel], method: str, path: str, **options) -> dict:
    """Retries once. Only the fields of `shape` reach the model, and a failure reaches it as an error."""
    for is_last in (False, True):
        wait = random.uniform(0.2, 0.4)
        try:
            response = (await shop.request(method, path, **options)).raise_for_status()
            return shape.model_validate_json(response.content).model_dump()
        except httpx.HTTPStatusError as error:
            status, told = error.response.status_code, error.response.headers.get("Retry-After", "")
            problem = f"The shop answered {status}."
            if status < 500 and status != 429:
                break
            if told.isdigit():
                # Waiting after the last try too keeps the model's own retry from coming early.
                await asyncio.sleep(int(told))
        except (httpx.HTTPError, ValueError):
            problem = "The shop gave no usable reply."
        if not is_last:
            await asyncio.sleep(wait)
    return {"error": problem}
