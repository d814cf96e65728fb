"""Runs the proxy until it is told to stop, or until the user's command ends."""

import asyncio
import os
import signal
import subprocess
import sys
from collections.abc import Mapping
from contextlib import closing, suppress
from pathlib import Path

import uvloop

from stormproxy.cli.banner import announce
from stormproxy.cli.options import EXIT_INCONCLUSIVE
from stormproxy.core.errors import UserError
from stormproxy.core.programs import cannot_start, find_program
from stormproxy.network.environment import agent_variables, with_credentials
from stormproxy.network.probing import Probe
from stormproxy.proxy.event_log import EventLog
from stormproxy.proxy.open_files import inherited_limit
from stormproxy.proxy.service import ProxyServer
from stormproxy.proxy.settings import Settings

_STOPPING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_FORWARDED = (*_STOPPING, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2)
_FROM_KEYBOARD = (signal.SIGINT, signal.SIGQUIT)


def serve(settings: Settings, command: list[str] | None, *, as_json: bool) -> int:
    if command:
        try:
            find_program(command[0], os.environ)
        except OSError as error:
            raise UserError(cannot_start(command, error)) from None
    # With a command, our log goes to standard error, so that the command's own output can be piped.
    event_log = EventLog(sys.stderr if command else sys.stdout, as_json=as_json)
    return uvloop.run(_serve(settings, command, event_log))


async def _serve(settings: Settings, command: list[str] | None, event_log: EventLog) -> int:
    signals: asyncio.Queue[int] = asyncio.Queue()
    for number in _STOPPING:
        # Under nohup, a hang-up is meant to be ignored.
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
            asyncio.get_running_loop().add_signal_handler(number, signals.put_nowait, number)
    status = 0
    async with ProxyServer(settings, event_log).running() as service:

        def variables(credentials: str | None) -> dict[str, str]:
            return agent_variables(
                with_credentials(service.listen.url, credentials), service.agent_roots, os.environ
            )

        announce(service, event_log, None if command else variables(settings.credentials and "USER:PASSWORD"))
        if command and signals.empty():
            environment = {**os.environ, **variables(settings.credentials)}
            url = with_credentials(service.listen.url, settings.credentials)
            with closing(Probe(url, service.agent_roots, Path(), keeps_reports=False)) as probe:
                if settings.replay:
                    probe.hold_tools()
                environment |= probe.variables(environment) if settings.probes else {}
                status = await _run_command(command, environment)
            await service.interceptor.let_settle()
        elif await signals.get() == signal.SIGTERM:
            # A second signal ends the drain early.
            waits = [asyncio.ensure_future(each) for each in (service.drain(), signals.get())]
            await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
    session = service.session
    event_log.summary(
        service.profile_manager.main.standing.schedule.rule_stats.values(), str(session) if session else None
    )
    return EXIT_INCONCLUSIVE if command and status == 0 and not event_log.exchanges else status


async def _run_command(command: list[str], environment: Mapping[str, str]) -> int:
    try:
        program = find_program(command[0], environment)
        # Popen is used because the event loop's subprocesses do not inherit ignored signals, as under nohup.
        with inherited_limit():
            process = subprocess.Popen([program, *command[1:]], env=environment)
    except OSError as error:
        raise UserError(cannot_start(command, error)) from None

    def forward(number: signal.Signals) -> None:
        # The terminal sends keyboard signals to the command too, and a second one often means "quit at once".
        if number not in _FROM_KEYBOARD or not _in_foreground():
            with suppress(ProcessLookupError):
                process.send_signal(number)

    for number in _FORWARDED:
        asyncio.get_running_loop().add_signal_handler(number, forward, number)
    status = await asyncio.to_thread(process.wait)
    return status if status >= 0 else 128 - status


def _in_foreground() -> bool:
    try:
        return os.tcgetpgrp(sys.stdin.fileno()) == os.getpgrp()
    except (OSError, ValueError):
        return False
