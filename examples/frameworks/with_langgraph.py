from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from shop import INSTRUCTIONS, get_order, refund_order

agent = create_agent(ChatOpenAI(model="stand-in"), [get_order, refund_order], system_prompt=INSTRUCTIONS)
