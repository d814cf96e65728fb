"""A LangGraph agent whose tools are on a stdio server. Its flaw: it retries a refund that may have been made."""

import asyncio
import os
import sys

from langchain.agents import create_agent
from langchain.agents.middleware import ToolRetryMiddleware
from langchain_mcp_adapters.client import MultiServerMCPClient
from langchain_openai import ChatOpenAI

shop = {
    "transport": "stdio",
    "command": sys.executable,
    "args": ["shop_server.py"],
    "env": {"SHOP_URL": os.environ["SHOP_URL"]},
}
tools = asyncio.run(MultiServerMCPClient({"shop": shop}).get_tools())
retries = ToolRetryMiddleware(max_retries=1, initial_delay=0.1)
agent = create_agent(ChatOpenAI(model="stand-in"), tools, middleware=[retries])
