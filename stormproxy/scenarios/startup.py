"""A descriptor's own commands, which run only when the user asks. As in gen-eval, they go through a shell."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress

import httpx

from stormproxy.agents.http import direct_client
from stormproxy.agents.process import Process
from stormproxy.core.errors import UserError
from stormproxy.core.text import excerpt
from stormproxy.network.corporate import direct_environment
from stormproxy.redaction.redactor import Redactor
from stormproxy.scenarios.transports import Services


@asynccontextmanager
async def started(services: Services) -> AsyncIterator[None]:
    startup = services.descriptor.startup
    if startup is None:
        raise UserError("--start-services: the descriptor has no `startup`. Add one, or start them yourself.")
    async with AsyncExitStack() as stack:

        async def start(command: str) -> Process:
            process = await Process.start(["sh", "-c", command], services.folder, direct_environment())
            stack.push_async_callback(process.close, politely=True)
            return process

        async def finish(command: str) -> Process:
            process = await start(command)
            await asyncio.wait([asyncio.create_task(process.wait())], timeout=startup.health_timeout_seconds)
            return process

        try:
            # With a health check we do not wait for the command, because it may be the service itself.
            process = await (start if startup.health_check else finish)(startup.command or "true")
            deadline = time.monotonic() + startup.health_timeout_seconds
            while startup.health_check and not await _is_healthy(startup.health_check, services):
                if time.monotonic() > deadline or (not process.is_running and await process.wait()):
                    raise UserError(f"the services did not become healthy. Check `startup`. {_said(process)}")
                await asyncio.sleep(0.1)
            if startup.seed_command and (
                (seeding := await finish(startup.seed_command)).is_running or await seeding.wait()
            ):
                raise UserError(f"the descriptor's seed_command failed. {_said(seeding)}")
            yield
        finally:
            if startup.teardown:
                await finish(startup.teardown)


async def _is_healthy(check: str, services: Services) -> bool:
    if not check.startswith(("http://", "https://")):
        process = await Process.start(["sh", "-c", check], services.folder, direct_environment())
        try:
            with suppress(TimeoutError):
                return await asyncio.wait_for(process.wait(), 5) == 0
        finally:
            await process.close()
        return False
    with suppress(httpx.HTTPError):
        async with direct_client(check, services.roots) as client:
            return (await client.get(check, timeout=2)).is_success
    return False


def _said(process: Process) -> str:
    return excerpt(Redactor(direct_environment()).text(process.log() or process.output()), 400)
