"""An OpenAI Agents SDK script whose tools are functions. Its flaw: it retries a refund that may have been made."""

import asyncio
import sys

import books
from agents import (
    Agent,
    OpenAIChatCompletionsModel,
    RunContextWrapper,
    Runner,
    function_tool,
    set_tracing_disabled,
)
from openai import AsyncOpenAI
from tenacity import retry, stop_after_attempt


@function_tool
def get_order(order_id: str) -> str:
    """Look an order up."""
    return books.find_order(order_id)


@function_tool
@retry(stop=stop_after_attempt(2), reraise=True)
async def refund_order(context: RunContextWrapper, order_id: str) -> str:
    """Refund an order in full."""
    return await asyncio.to_thread(books.pay_back, order_id)


set_tracing_disabled(True)
model = OpenAIChatCompletionsModel("stand-in", AsyncOpenAI())
agent = Agent("support", model=model, tools=[get_order, refund_order])
print(Runner.run_sync(agent, sys.stdin.read()).final_output)
