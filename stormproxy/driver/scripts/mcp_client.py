"""One MCP connection for a whole scenario, since a server on stdio keeps its state in its process."""

import asyncio
import os
import ssl
from collections.abc import Mapping
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any

from stormproxy.driver.scripts.expectations import Got
from stormproxy.driver.scripts.variables import CannotRun
from stormproxy.network.corporate import direct_environment
from stormproxy.programs import find_program
from stormproxy.suites.descriptors import Service
from stormproxy.wire.json_values import parse


class McpConnection:
    """The client lives in a task of its own, which is all that it cancels when its connection breaks."""

    def __init__(self, service: Service, headers: Mapping[str, str], folder: Path, roots: str) -> None:
        if not (service.mcp_url or service.command):
            raise CannotRun(
                f"the MCP service '{service.name}' has no mcp_url; give it one, or a `command` for stdio"
            )
        self._client: asyncio.Future[Any] = asyncio.get_running_loop().create_future()
        self._done = asyncio.Event()
        self._task = asyncio.create_task(self._hold(service, headers, folder, roots))

    async def call(self, tool: str, arguments: dict[str, Any]) -> Got:
        result = await (await asyncio.shield(self._client)).call_tool(tool, arguments)
        text = "\n".join(getattr(block, "text", "") for block in result.content)
        if result.is_error:
            return Got({"success": False, "error": text}, error=text)
        structured, parsed = result.structured_content, parse(text)
        # Servers wrap a tool's text as {"result": text}, though the text is the object that is meant.
        is_wrapped = structured is None or structured == {"result": text}
        return Got(
            parsed if is_wrapped and isinstance(parsed, dict) else structured or {"result": parsed or text}
        )

    async def close(self) -> None:
        self._done.set()
        await asyncio.wait([self._task], timeout=5 if self._client.done() else 0)
        self._task.cancel()
        await asyncio.wait([self._task], timeout=5)

    async def _hold(self, service: Service, headers: Mapping[str, str], folder: Path, roots: str) -> None:
        import httpx2
        from mcp import Client, StdioServerParameters
        from mcp.client.sse import sse_client
        from mcp.client.stdio import stdio_client
        from mcp.client.streamable_http import streamable_http_client

        def direct(**_: Any) -> httpx2.AsyncClient:
            return httpx2.AsyncClient(
                headers=headers, trust_env=False, timeout=300, verify=ssl.create_default_context(cafile=roots)
            )

        try:
            async with AsyncExitStack() as stack:
                transport: Any
                if service.mcp_url and service.mcp_url.rstrip("/").endswith("/sse"):
                    transport = sse_client(service.mcp_url, httpx_client_factory=direct)  # type: ignore[arg-type]
                elif service.mcp_url:
                    http = await stack.enter_async_context(direct())
                    transport = streamable_http_client(
                        service.mcp_url, http_client=http, keep_open_on_network_error=True
                    )
                else:
                    program, *words = service.command or ()
                    server = StdioServerParameters(
                        command=find_program(program, os.environ, folder),
                        args=words,
                        env=direct_environment(),
                        cwd=folder,
                    )
                    unread = stack.enter_context(Path(os.devnull).open("w"))  # noqa: SIM115
                    transport = stdio_client(server, errlog=unread)
                self._client.set_result(await stack.enter_async_context(Client(transport)))
                await self._done.wait()
        except Exception as error:
            while isinstance(error, ExceptionGroup):
                error = error.exceptions[0]
            if not self._client.done():
                self._client.set_exception(
                    CannotRun(f"cannot reach the MCP service '{service.name}': {error}")
                )
