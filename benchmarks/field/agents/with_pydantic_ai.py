from pydantic_ai import Agent, AgentRunResultEvent
from pydantic_ai.models.openai import OpenAIChatModel
from tools import INSTRUCTIONS, MODEL, TOOLS

agent = Agent(OpenAIChatModel(MODEL), instructions=INSTRUCTIONS, tools=TOOLS)


async def answer(prompt: str) -> str:
    async with agent.run_stream_events(prompt) as events:
        async for event in events:
            if isinstance(event, AgentRunResultEvent):
                result = event.result
    return result.output
