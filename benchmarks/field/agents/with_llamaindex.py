from llama_index.core.agent.workflow import FunctionAgent
from llama_index.llms.openai import OpenAI
from tools import INSTRUCTIONS, MODEL, TOOLS

agent = FunctionAgent(llm=OpenAI(model=MODEL), tools=TOOLS, system_prompt=INSTRUCTIONS)


async def answer(prompt: str) -> str:
    handler = agent.run(user_msg=prompt)
    async for _ in handler.stream_events():
        pass
    return str(await handler)
