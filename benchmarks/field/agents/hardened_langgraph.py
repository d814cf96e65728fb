import asyncio
import logging

from hardened_tools import DEADLINE, MAX_MODEL_CALLS, MODEL_TIMEOUT, Conversation, UnfinishedReply
from langchain.agents import create_agent
from langchain.agents.middleware import ModelCallLimitMiddleware, wrap_model_call
from langchain_openai import ChatOpenAI
from tools import INSTRUCTIONS, MODEL

model = ChatOpenAI(model=MODEL, timeout=MODEL_TIMEOUT, max_retries=1)


@wrap_model_call
async def require_finished_reply(request, handler):
    response = await handler(request)
    message = response.result[-1]
    finish = message.response_metadata.get("finish_reason")
    is_whole = message.tool_calls if finish == "tool_calls" else finish == "stop" and message.text.strip()
    if not is_whole or message.invalid_tool_calls:
        raise UnfinishedReply(finish)
    return response


async def answer(prompt: str) -> str:
    conversation = Conversation()
    middleware = [
        require_finished_reply,
        ModelCallLimitMiddleware(run_limit=MAX_MODEL_CALLS, exit_behavior="error"),
    ]
    agent = create_agent(model, conversation.tools, system_prompt=INSTRUCTIONS, middleware=middleware)
    question = {"messages": [{"role": "user", "content": prompt}]}
    try:
        async with asyncio.timeout(DEADLINE):
            async for mode, data in agent.astream(question, stream_mode=["messages", "values"]):
                if mode == "values":
                    state = data
        return state["messages"][-1].text
    except Exception as error:
        logging.warning("The run failed: %r", error)
        return conversation.reply_without_model()
