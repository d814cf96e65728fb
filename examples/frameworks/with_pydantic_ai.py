from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIChatModel
from shop import INSTRUCTIONS, get_order, refund_order

agent = Agent(OpenAIChatModel("stand-in"), instructions=INSTRUCTIONS, tools=[get_order, refund_order])


async def answer(prompt: str) -> str:
    return (await agent.run(prompt)).output
