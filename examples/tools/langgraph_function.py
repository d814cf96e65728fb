"""A LangGraph agent whose tools are functions. Its flaw: it retries a refund that may have been made."""

import books
from langchain.agents import create_agent
from langchain.agents.middleware import ToolRetryMiddleware
from langchain.tools import tool
from langchain_openai import ChatOpenAI


@tool
def get_order(order_id: str) -> str:
    """Look an order up."""
    return books.find_order(order_id)


@tool("refund_order")
def issue_refund(order_id: str) -> str:
    """Refund an order in full."""
    return books.pay_back(order_id)


retries = ToolRetryMiddleware(max_retries=1, initial_delay=0.1)
agent = create_agent(ChatOpenAI(model="stand-in"), [get_order, issue_refund], middleware=[retries])
