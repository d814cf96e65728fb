import litellm  # noqa: F401  ADK would import it during the first prompt, which takes seconds of the timeout.
from google.adk.agents import Agent
from google.adk.agents.run_config import RunConfig, StreamingMode
from google.adk.models.lite_llm import LiteLlm
from google.adk.runners import InMemoryRunner
from google.genai import types
from tools import INSTRUCTIONS, MODEL, TOOLS

agent = Agent(name="support", model=LiteLlm(model=f"openai/{MODEL}"), instruction=INSTRUCTIONS, tools=TOOLS)
runner = InMemoryRunner(agent=agent, app_name="shop")


async def answer(prompt: str) -> str:
    session = await runner.session_service.create_session(app_name="shop", user_id="customer")
    reply = ""
    async for event in runner.run_async(
        user_id="customer",
        session_id=session.id,
        new_message=types.Content(role="user", parts=[types.Part(text=prompt)]),
        run_config=RunConfig(streaming_mode=StreamingMode.SSE),
    ):
        if event.is_final_response() and event.content and event.content.parts:
            reply = event.content.parts[0].text
    return reply
