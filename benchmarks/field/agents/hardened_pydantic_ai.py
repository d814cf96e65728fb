import asyncio
import logging

from hardened_tools import DEADLINE, MAX_MODEL_CALLS, MODEL_TIMEOUT, Conversation, UnfinishedReply
from openai import AsyncOpenAI
from pydantic_ai import Agent, UsageLimits
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider
from tools import INSTRUCTIONS, MODEL

provider = OpenAIProvider(openai_client=AsyncOpenAI(timeout=MODEL_TIMEOUT, max_retries=1))
model = OpenAIChatModel(MODEL, provider=provider)


async def drain(context, events) -> None:
    async for _ in events:
        pass


async def answer(prompt: str) -> str:
    conversation = Conversation()
    agent = Agent(model, instructions=INSTRUCTIONS, tools=conversation.tools)
    limits = UsageLimits(request_limit=MAX_MODEL_CALLS)
    try:
        async with asyncio.timeout(DEADLINE):
            result = await agent.run(prompt, usage_limits=limits, event_stream_handler=drain)
        finish = (result.response.provider_details or {}).get("finish_reason")
        if finish != "stop" or not result.output.strip():
            raise UnfinishedReply(finish)
        return result.output
    except Exception as error:
        logging.warning("The run failed: %r", error)
        return conversation.reply_without_model()
