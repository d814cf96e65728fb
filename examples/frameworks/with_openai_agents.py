from agents import Agent, OpenAIChatCompletionsModel, Runner, function_tool, set_tracing_disabled
from openai import AsyncOpenAI
from shop import INSTRUCTIONS, get_order, refund_order

set_tracing_disabled(True)
model = OpenAIChatCompletionsModel("stand-in", AsyncOpenAI())
agent = Agent(
    "support",
    instructions=INSTRUCTIONS,
    model=model,
    tools=[function_tool(get_order), function_tool(refund_order)],
)


async def answer(prompt: str) -> str:
    return (await Runner.run(agent, prompt)).final_output
