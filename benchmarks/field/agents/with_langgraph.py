from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from tools import INSTRUCTIONS, MODEL, TOOLS

agent = create_agent(ChatOpenAI(model=MODEL), TOOLS, system_prompt=INSTRUCTIONS)


def answer(prompt: str) -> str:
    question = {"messages": [{"role": "user", "content": prompt}]}
    for mode, data in agent.stream(question, stream_mode=["messages", "values"]):
        if mode == "values":
            state = data
    return state["messages"][-1].text
