from agents import Agent, Runner, function_tool, set_default_openai_api
from tools import INSTRUCTIONS, MODEL, TOOLS

set_default_openai_api("chat_completions")
agent = Agent(
    "support", instructions=INSTRUCTIONS, model=MODEL, tools=[function_tool(each) for each in TOOLS]
)


async def answer(prompt: str) -> str:
    result = Runner.run_streamed(agent, prompt)
    async for _ in result.stream_events():
        pass
    return result.final_output
