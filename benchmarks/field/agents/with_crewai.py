from crewai import LLM, Agent, Crew, Task
from crewai.tools import tool
from tools import INSTRUCTIONS, MODEL, TOOLS


def answer(prompt: str) -> str:
    agent = Agent(
        role="Support agent",
        goal="Settle the customer's request",
        backstory=INSTRUCTIONS,
        llm=LLM(model=f"openai/{MODEL}", stream=True),
        tools=[tool(each) for each in TOOLS],
    )
    task = Task(description=prompt, expected_output="A short reply to the customer", agent=agent)
    return Crew(agents=[agent], tasks=[task]).kickoff().raw
