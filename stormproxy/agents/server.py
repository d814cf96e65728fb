"""Starts an agent's server, when the suite gives a `start` command."""

import asyncio
import time
from collections.abc import Mapping

from stormproxy.agents.base import exception_in, has_traceback
from stormproxy.agents.process import Forks, Process
from stormproxy.config.durations import format_duration
from stormproxy.core.errors import UserError
from stormproxy.network.addresses import Address, free_port
from stormproxy.redaction.redactor import Redactor
from stormproxy.suites.agents import HttpSpec

_LINES_SHOWN = 12


async def start_server(
    spec: HttpSpec, environment: Mapping[str, str], forks: Forks | None
) -> tuple[Process, str]:
    """Returns the process once it is listening, and the port that was chosen for `{port}`."""
    assert spec.start is not None
    port = str(free_port())
    _, address = Address.of_url(spec.endpoint.replace("{port}", port))
    if await _is_open(address):
        raise UserError(
            f"something already listens on {address}, so the prompts would not reach the agent that stormproxy "
            "starts. Stop it, or write {port} in the suite's 'start' and 'endpoint'."
        )
    variables = {**environment, **{name: value.replace("{port}", port) for name, value in spec.env.items()}}
    command = [word.replace("{port}", port) for word in spec.start]
    process = await Process.start(command, spec.cwd, variables, forks=forks)
    deadline = time.monotonic() + spec.start_timeout
    try:
        while not await _is_open(address):
            if not process.is_running or time.monotonic() > deadline:
                raise UserError(_explain(spec, process, address, Redactor(variables)))
            await asyncio.sleep(0.05)
    except BaseException:
        await process.close()
        raise
    return process, port


async def _is_open(address: Address) -> bool:
    try:
        _, writer = await asyncio.wait_for(asyncio.open_connection(*address), 1)
    except OSError:
        return False
    writer.close()
    return True


def _explain(spec: HttpSpec, process: Process, address: Address, redactor: Redactor) -> str:
    if process.is_running:
        wait = format_duration(spec.start_timeout)
        problem = f"did not open {address} in {wait}. Check 'endpoint', or raise 'start_timeout'."
    else:
        problem = f"ended ({process.ending}) before it opened {address}. Check the suite's 'start' command."
    log = redactor.text(process.log() or process.output()).strip()
    said = [exception_in(log)] if has_traceback(log) else log.splitlines()[-_LINES_SHOWN:]
    return "\n".join([f"the agent {problem}", *(f"  | {line}" for line in said)])
