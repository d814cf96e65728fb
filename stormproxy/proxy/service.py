"""Puts the proxy together, and takes it apart."""

import errno
import os
import time
from collections.abc import AsyncIterator, Awaitable, Iterable
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

from stormproxy.errors import UserError, reason
from stormproxy.network.addresses import ANY_PORT, Address
from stormproxy.network.state import StateDir
from stormproxy.proxy.control import ControlServer
from stormproxy.proxy.engine import Engine
from stormproxy.proxy.journal import Journal
from stormproxy.proxy.lanes import Lane, Stage
from stormproxy.proxy.mitm.listeners import Listeners
from stormproxy.proxy.settings import Settings
from stormproxy.rules.profile import Profile
from stormproxy.rules.schedule import Schedule
from stormproxy.session.reader import read_session
from stormproxy.session.recording import Recording
from stormproxy.session.records import SessionHeader, timestamp
from stormproxy.session.redaction import Redactor
from stormproxy.session.writer import SessionWriter


class Service:
    listen: Address
    control: Address

    def __init__(self, settings: Settings, journal: Journal) -> None:
        self.settings = settings
        self.state = StateDir(settings.state_dir)
        self.agent_roots = self.state.agent_roots(os.environ)
        self.engine = Engine(
            journal, Redactor(os.environ), _load_recording(settings, journal), paced=settings.paced
        )
        upstream_roots = self.state.upstream_roots(os.environ, settings.upstream_ca)
        own = [settings.listen, *(address for address, _ in settings.reverse)]
        self.listeners = Listeners(self.engine, self.state.authority, upstream_roots, own)
        self.main_lane = self._new_lane(settings.profiles)
        self.session: Path | None = None

    @asynccontextmanager
    async def running(self) -> AsyncIterator["Service"]:
        settings, listeners = self.settings, self.listeners
        control = ControlServer(self.engine, self.main_lane, self._open_lane)
        async with AsyncExitStack() as stack:
            stack.push_async_callback(listeners.close)
            stack.push_async_callback(control.close)
            stack.callback(self.engine.close)
            self.listen = await _bind(
                "--listen", settings.listen, listeners.listen(settings.listen, self.main_lane)
            )
            for address, origin in settings.reverse:
                await _bind("--reverse", address, listeners.listen(address, self.main_lane, origin))
            self.control = await _bind("--control", settings.control, control.listen(settings.control))
            listeners.own[self.control] = control.answer_proxied
            # Last, so that a failure to start leaves no empty session behind.
            self._start_recording()
            control.set_ready(self.listen, self.agent_roots)
            yield self

    def _start_recording(self) -> None:
        settings, redactor = self.settings, self.engine.redactor
        profiles = tuple(profile.as_written() for profile in settings.profiles)
        header = SessionHeader(time=timestamp(), seed=settings.seed, profiles=profiles)
        if isinstance(settings.record, Path):
            self.engine.writer = SessionWriter(settings.record, header, redactor)
        elif settings.record:
            self.engine.writer = SessionWriter.in_folder(self.state.sessions, header, redactor)
        self.session = self.engine.writer.path if self.engine.writer else None

    def _new_lane(self, profiles: Iterable[Profile]) -> Lane:
        return Lane(Stage(Schedule(profiles, self.settings.seed, time.monotonic())))

    async def _open_lane(self) -> tuple[Lane, Address]:
        lane = self._new_lane(())
        return lane, await self.listeners.listen(ANY_PORT, lane)


def _load_recording(settings: Settings, journal: Journal) -> Recording | None:
    if settings.replay is None:
        return None
    session = read_session(settings.replay)
    for warning in session.warnings:
        journal.notice(warning)
    return Recording(
        session.exchanges,
        session.volatility.model_copy(update={"fields": session.volatility.fields + settings.volatile}),
    )


async def _bind(option: str, address: Address, listening: Awaitable[Address]) -> Address:
    try:
        return await listening
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            problem = "the port is already in use. Stop what is using it, or choose"
        else:
            # asyncio wraps the system's words in a sentence of its own.
            number = error.errno or 0
            problem = f"{os.strerror(number).lower() if number > 0 else reason(error)}. Choose"
        raise UserError(f"cannot listen on {address}: {problem} another address with {option}.") from None
