"""Resets the agent's state before each trial."""

import asyncio
from collections.abc import Mapping

import httpx

from stormproxy.agents.base import Agent
from stormproxy.agents.http import HttpAgent, direct_client
from stormproxy.agents.python import PythonAgent, Worker
from stormproxy.suites.agents import AgentSpec, HttpSpec


class Resetter:
    def __init__(self, spec: AgentSpec, agent: Agent, environment: Mapping[str, str]) -> None:
        self._spec = spec
        self._agent = agent
        self._roots = environment["SSL_CERT_FILE"]
        self._worker = agent.worker if isinstance(agent, PythonAgent) else Worker(spec, environment)

    async def reset(self) -> str | None:
        """Returns why the reset failed, or None. A trial on an agent with leftover state would prove nothing."""
        spec, problem = self._spec, None
        try:
            async with asyncio.timeout(spec.timeout):
                if spec.reset_endpoint:
                    problem = await self._post(spec.reset_endpoint)
                elif spec.reset_function:
                    await self._worker.load(spec.reset_function)
                    problem = (await self._worker.request("call", spec.reset_function)).error
        except (TimeoutError, httpx.HTTPError) as error:
            problem = type(error).__name__
        hook = spec.reset_endpoint or spec.reset_function
        return problem and f"The agent could not be reset with {hook}: {problem.splitlines()[0]}."

    async def close(self) -> None:
        await self._worker.close()

    async def _post(self, url: str) -> str | None:
        url = url.replace("{port}", self._agent.port if isinstance(self._agent, HttpAgent) else "")
        spec = self._spec
        # The agent's credentials go only to the agent's own host.
        is_same_host = (
            isinstance(spec, HttpSpec)
            and spec.endpoint.split("/")[2] == (spec.reset_endpoint or "").split("/")[2]
        )
        async with direct_client(url, self._roots) as client:
            response = await client.post(
                url, headers=spec.headers if isinstance(spec, HttpSpec) and is_same_host else None
            )
        return None if response.is_success else f"status {response.status_code}"
