"""Carries out a step. These calls are stormproxy's own, so they bypass the proxy and meet no fault."""

import asyncio
import base64
import os
from contextlib import AsyncExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote

import httpx

from stormproxy.agents.http import direct_client
from stormproxy.agents.process import Process
from stormproxy.core.errors import UserError
from stormproxy.network.corporate import direct_environment
from stormproxy.scenarios.databases import query
from stormproxy.scenarios.expectations import StepResult
from stormproxy.scenarios.mcp_client import McpConnection
from stormproxy.scenarios.variables import CannotRun, Variables
from stormproxy.suites.descriptors import Auth, Descriptor, Service
from stormproxy.suites.steps import ScenarioStep
from stormproxy.wire.json_values import parse


@dataclass(frozen=True)
class Services:
    descriptor: Descriptor
    folder: Path
    roots: str


class Transports(AsyncExitStack):
    def __init__(self, services: Services, variables: Variables) -> None:
        super().__init__()
        self._services = services
        self._variables = variables
        self._connections: dict[str, McpConnection] = {}

    async def carry_out(self, step: ScenarioStep) -> StepResult:
        if step.transport == "wait":
            await asyncio.sleep(step.seconds)
            return StepResult({"waited_seconds": step.seconds})
        async with asyncio.timeout(step.timeout_seconds):
            return await {"http": self._http, "mcp": self._mcp, "cli": self._cli, "db": self._db}[
                step.transport
            ](step)

    def _service(self, step: ScenarioStep) -> Service:
        """The service that the step names or, if it names none, the one that declares its tool or endpoint."""
        fit = [
            each
            for each in self._services.descriptor.services
            if each.type == step.transport and step.service in (None, each.name)
        ]
        if not fit:
            raise CannotRun(
                f"there is no such {step.transport} service; name a `descriptor` in the suite that has one"
            )
        declaring = (
            each
            for each in fit
            if step.tool in [tool.name for tool in each.tools]
            or step.endpoint in [one.path for one in each.endpoints]
        )
        return next(declaring, fit[0])

    async def _http(self, step: ScenarioStep) -> StepResult:
        service, variables = self._service(step), self._variables
        url = (
            (service.base_url or "").rstrip("/")
            + "/"
            + variables.text(step.endpoint or "", partial(quote, safe="/")).lstrip("/")
        )
        try:
            headers = httpx.Headers(credentials(service.auth))
            headers.update({name: variables.text(value) for name, value in step.headers.items()})
            async with direct_client(url, self._services.roots) as client:
                response = await client.request(
                    step.method, url, headers=headers, json=variables.fill(step.body)
                )
        except (
            httpx.ConnectError,
            httpx.UnsupportedProtocol,
            httpx.InvalidURL,
            httpx.LocalProtocolError,
            ValueError,
        ) as error:
            raise CannotRun(
                f"cannot send to '{service.name}' ({type(error).__name__}); check its base_url, or add --start-services"
            ) from None
        body = parse(response.content)
        return StepResult({"raw": response.text} if body is None else body, response.status_code)

    async def _mcp(self, step: ScenarioStep) -> StepResult:
        service = self._service(step)
        if service.name not in self._connections:
            self._connections[service.name] = McpConnection(
                service, credentials(service.auth), self._services.folder, self._services.roots
            )
            self.push_async_callback(self._connections[service.name].close)
        return await self._connections[service.name].call(step.tool or "", self._variables.fill(step.params))

    async def _cli(self, step: ScenarioStep) -> StepResult:
        service, variables = self._service(step), self._variables
        if not service.command:
            raise CannotRun(f"the cli service '{service.name}' has no command; give it one")
        words = [*variables.words(step.command), *map(variables.text, step.args)]
        words += [service.json_flag] if service.json_flag and service.json_flag not in words else []
        try:
            process = await Process.start(
                [*service.command, *words], self._services.folder, direct_environment()
            )
        except (UserError, ValueError) as error:
            raise CannotRun(str(error).removeprefix("the suite's agent: ")) from None
        # A step may start a daemon for the steps after it, so its processes end with the scenario.
        self.push_async_callback(process.close)
        try:
            status = await process.wait()
        except asyncio.CancelledError:
            await process.close()
            raise
        output, log = process.output().strip(), process.whole_log().strip()
        value = parse(output)
        body: dict[str, Any] = (
            value if isinstance(value, dict) else {"raw": output} if value is None else {"result": value}
        )
        truncated = process.output_is_truncated or process.log_is_truncated
        return StepResult(body | ({"stderr": log} if log else {}), exit_code=status, truncated=truncated)

    async def _db(self, step: ScenarioStep) -> StepResult:
        fit = [
            each for each in self._services.descriptor.state_verifiers if step.service in (None, each.name)
        ]
        if not fit:
            raise CannotRun("there is no such database; add one to the descriptor's `state_verifiers`")
        database = min(fit, key=lambda each: not each.type.startswith(("sqlite", "postgres")))
        rows = await asyncio.to_thread(
            query, database, step.sql or "", self._variables, self._services.folder, step.timeout_seconds
        )
        return StepResult(
            {**(rows[0] if rows else {}), "rows": rows, "count": len(rows), "row": next(iter(rows), None)},
            rows=rows,
        )


def credentials(auth: Auth) -> dict[str, str]:
    secret = os.environ.get(auth.env_var or "") or auth.value
    if not secret or auth.type == "none":
        return {}
    if auth.type == "basic":
        return {
            "Authorization": f"Basic {base64.b64encode(secret.encode()).decode() if ':' in secret else secret}"
        }
    return {"Authorization": f"Bearer {secret}"} if auth.type == "bearer" else {auth.header: secret}
