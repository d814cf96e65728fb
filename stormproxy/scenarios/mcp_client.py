"""One MCP connection for a whole scenario, since a server on stdio keeps its state in its process."""

import asyncio
import logging
import os
import ssl
from collections.abc import Mapping
from contextlib import AsyncExitStack
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import Any

from stormproxy.core.programs import find_program
from stormproxy.network.corporate import direct_environment
from stormproxy.scenarios.expectations import StepResult
from stormproxy.scenarios.variables import CannotRun
from stormproxy.suites.descriptors import Service
from stormproxy.wire.json_values import parse

# The JSON-RPC error code with which version 2 of the SDK fails a call whose connection broke.
_CONNECTION_CLOSED = -32000

# The SDK logs a traceback for each broken connection. The step's result already reports that failure.
logging.getLogger("mcp").addHandler(logging.NullHandler())


class McpConnection:
    """Works with versions 1 and 2 of the MCP SDK, because the agent's framework decides which is installed.

    When a connection breaks, the SDK cancels the task that opened it. So the client has a task of its own.
    """

    def __init__(self, service: Service, headers: Mapping[str, str], folder: Path, roots: str) -> None:
        if not (service.mcp_url or service.command):
            raise CannotRun(
                f"the MCP service '{service.name}' has no mcp_url; give it one, or a `command` for stdio"
            )
        self._service = service
        self._headers = headers
        self._folder = folder
        self._roots = roots
        self._is_sdk_1 = version("mcp").startswith("1.")
        self._is_broken = False
        self._connect()

    async def call(self, tool: str, arguments: dict[str, Any]) -> StepResult:
        # Cleanup steps must still reach the server after a network error has closed the connection.
        # A server on stdio is not started again, because the new process would have none of its state.
        if self._service.mcp_url and (self._is_broken or self._task.done()):
            await self.close()
            self._is_broken = False
            self._connect()
        client = await asyncio.shield(self._client)
        calling = asyncio.create_task(client.call_tool(tool, arguments))
        try:
            # Version 1 of the SDK leaves a call waiting forever when its connection breaks.
            await asyncio.wait([calling, self._task], return_when=asyncio.FIRST_COMPLETED)
            if not calling.done():
                raise self._task.result() or ConnectionError("the MCP connection closed")
            # The two versions name a result's attributes differently, but its JSON is the same.
            return _read_result(calling.result().model_dump(by_alias=True))
        except Exception as error:
            self._is_broken = getattr(error, "code", None) == _CONNECTION_CLOSED
            raise
        finally:
            calling.cancel()

    async def close(self) -> None:
        self._done.set()
        await asyncio.wait([self._task], timeout=5 if self._client.done() else 0)
        self._task.cancel()
        await asyncio.wait([self._task], timeout=5)

    def _connect(self) -> None:
        self._done = asyncio.Event()
        self._client: asyncio.Future[Any] = asyncio.get_running_loop().create_future()
        self._task: asyncio.Task[Exception | None] = asyncio.create_task(self._hold())

    async def _hold(self) -> Exception | None:
        """Keeps the client open until `close`. Returns the error that ended the connection early, if any."""
        try:
            async with AsyncExitStack() as stack:
                self._client.set_result(await self._open_client(stack))
                await self._done.wait()
        except Exception as error:
            while isinstance(error, ExceptionGroup):
                error = error.exceptions[0]
            if not self._client.done():
                self._client.set_exception(
                    CannotRun(f"cannot reach the MCP service '{self._service.name}': {error}")
                )
            return error
        return None

    async def _open_client(self, stack: AsyncExitStack) -> Any:
        import mcp

        transport = await self._transport(stack)
        if not self._is_sdk_1:
            return await stack.enter_async_context(mcp.Client(transport))
        reader, writer, *_ = await stack.enter_async_context(transport)
        session = await stack.enter_async_context(mcp.ClientSession(reader, writer))
        await session.initialize()
        return session

    async def _transport(self, stack: AsyncExitStack) -> Any:
        from mcp.client.sse import sse_client
        from mcp.client.stdio import StdioServerParameters, stdio_client
        from mcp.client.streamable_http import streamable_http_client

        url = self._service.mcp_url
        if url and url.rstrip("/").endswith("/sse"):
            return sse_client(url, httpx_client_factory=self._http_client)
        if url:
            return streamable_http_client(
                url, http_client=await stack.enter_async_context(self._http_client())
            )
        program, *words = self._service.command or ()
        server = StdioServerParameters(
            command=find_program(program, os.environ, self._folder),
            args=words,
            env=direct_environment(),
            cwd=self._folder,
        )
        unread = stack.enter_context(Path(os.devnull).open("w"))  # noqa: SIM115
        return stdio_client(server, errlog=unread)

    def _http_client(self, *_: Any, **__: Any) -> Any:
        """A client that goes around every proxy, from the HTTP library that the installed SDK uses."""
        library = import_module("httpx" if self._is_sdk_1 else "httpx2")
        trusted = ssl.create_default_context(cafile=self._roots)
        return library.AsyncClient(headers=self._headers, trust_env=False, timeout=300, verify=trusted)


def _read_result(result: dict[str, Any]) -> StepResult:
    text = "\n".join(block.get("text", "") for block in result["content"])
    if result["isError"]:
        return StepResult({"success": False, "error": text}, error=text)
    structured, parsed = result["structuredContent"], parse(text)
    # Servers wrap a tool's text as {"result": text}. If that text is a JSON object, the object is the result.
    is_wrapped = structured is None or structured == {"result": text}
    return StepResult(
        parsed if is_wrapped and isinstance(parsed, dict) else structured or {"result": parsed or text}
    )
