"""The kinds of agent that stormproxy can prompt."""

from collections.abc import Mapping

from stormproxy.agents.base import Agent, Answer, NoAgent, Question
from stormproxy.agents.command import CommandAgent
from stormproxy.agents.http import HttpAgent
from stormproxy.agents.python import PythonAgent
from stormproxy.suites.agents import AgentSpec, CommandSpec, HttpSpec, PythonSpec

__all__ = ["Agent", "Answer", "Question", "agent_for"]


def agent_for(spec: AgentSpec, environment: Mapping[str, str]) -> Agent:
    match spec:
        case CommandSpec():
            return CommandAgent(spec, environment)
        case HttpSpec():
            return HttpAgent(spec, environment)
        case PythonSpec():
            return PythonAgent(spec, environment)
    return NoAgent()
