"""Builds the proxy from its parts, starts it and shuts it down."""

import asyncio
import errno
import os
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager
from dataclasses import replace
from pathlib import Path

from stormproxy.core.errors import UserError, reason
from stormproxy.network.addresses import ANY_PORT, Address
from stormproxy.network.state import StateDir, export
from stormproxy.proxy.channels.base import ChannelContext
from stormproxy.proxy.control import ControlServer
from stormproxy.proxy.event_log import EventLog
from stormproxy.proxy.interceptor import Interceptor
from stormproxy.proxy.mitm.connection import ListenerConfig
from stormproxy.proxy.mitm.listeners import Listeners
from stormproxy.proxy.open_files import raise_limit
from stormproxy.proxy.profile_manager import ProfileManager
from stormproxy.proxy.recorder.client import RecorderClient
from stormproxy.proxy.recorder.jobs import SessionPlan
from stormproxy.proxy.replicas import replica_name
from stormproxy.proxy.settings import Settings
from stormproxy.proxy.startup import finish_loading
from stormproxy.redaction.redactor import Redactor
from stormproxy.replay.loading import load_recording
from stormproxy.session.records import SessionHeader, timestamp

_DISK_BUDGET = 10**9


class ProxyServer:
    listen: Address
    control: Address

    def __init__(self, settings: Settings, event_log: EventLog) -> None:
        raise_limit()
        self.settings = settings
        self.state = StateDir(settings.state_dir)
        self.agent_roots = self.state.agent_roots(os.environ)
        # The CA's private key also keys the labels of secrets, because it is secret and stays the same between runs.
        redactor = Redactor(
            os.environ, replace(settings.redaction, label_key=self.state.authority.private_pem)
        )
        for secret in (settings.control_token, (settings.credentials or "").partition(":")[2]):
            redactor.learn(secret or "", for_good=True)
        recording = (
            load_recording(settings.replay, settings.volatile, event_log.notice) if settings.replay else None
        )
        self.interceptor = Interceptor(event_log, redactor, recording, paced=settings.paced)
        self.interceptor.marks_injected = settings.marks_injected
        self.profile_manager = ProfileManager(self.interceptor, settings.seed, settings.profiles)
        self._upstream_roots = self.state.upstream_roots(os.environ, settings.upstream_ca)
        self.listeners = Listeners(
            ChannelContext(self.interceptor, self.agent_roots),
            self.state.authority,
            self._upstream_roots,
            settings,
        )
        self._api = ControlServer(
            settings,
            self.interceptor,
            self.profile_manager,
            lambda lane: self.listeners.listen(ANY_PORT, ListenerConfig(lane)),
        )

    @property
    def session(self) -> Path | None:
        return self.interceptor.accounting.recorder.path

    @property
    def replica(self) -> str:
        return self.settings.replica or replica_name(self.listen)

    @asynccontextmanager
    async def running(self) -> AsyncIterator["ProxyServer"]:
        settings, listeners, lane = self.settings, self.listeners, self.profile_manager.main
        async with AsyncExitStack() as stack:
            stack.push_async_callback(listeners.close)
            stack.push_async_callback(self._api.close)
            # The last spans are sent after the interceptor has closed, which ends the exchanges that are open.
            exporting = stack.enter_context(ExitStack())
            stack.push_async_callback(self.interceptor.accounting.finish_recording)
            stack.callback(self.interceptor.close)
            main = ListenerConfig(lane, credentials=settings.credentials, transparent=settings.transparent)
            self.listen = await _bind("--listen", settings.listen, listeners.listen(settings.listen, main))
            for address, origin in settings.reverse:
                listener_config = ListenerConfig(
                    lane, origin, None if address.is_private else settings.credentials
                )
                await _bind("--reverse", address, listeners.listen(address, listener_config))
            self.control = await _bind("--control", settings.control, self._api.listen(settings.control))
            listeners.claim(self.control, self._api.answer_proxied)
            if settings.export_ca:
                export(self.agent_roots, settings.export_ca)
            if settings.otlp:
                exporting.callback(self._start_exporting(settings.otlp))
            # Recording starts last, so that a failure to start leaves no empty session behind.
            await self._start_recording()
            stack.callback(asyncio.create_task(self.profile_manager.watch_files()).cancel)
            if recording := self.interceptor.recording:
                stack.callback(asyncio.create_task(recording.finish_indexing()).cancel)
            self._api.facts = {
                "proxy": self.listen.url,
                "replica": self.replica,
                "roots": str(self.agent_roots),
            }
            finish_loading()
            yield self

    async def drain(self) -> None:
        """Take no new connection, inject nothing more, and let what is under way finish."""
        self._api.is_draining = True
        self.listeners.stop_accepting()
        self.profile_manager.halt()
        deadline = time.monotonic() + self.settings.drain_seconds
        while self.listeners.is_busy and time.monotonic() < deadline:
            await asyncio.sleep(0.02)

    def _start_exporting(self, url: str) -> Callable[[], None]:
        """Returns the function that stops it."""
        from stormproxy.proxy.otlp.startup import start_exporting

        return start_exporting(
            url,
            self.interceptor,
            replica=self.replica,
            with_bodies=self.settings.otlp_bodies,
            own=self.listeners.shared.own,
            corporate=self.listeners.shared.corporate,
            roots=self._upstream_roots,
        ).shutdown

    async def _start_recording(self) -> None:
        settings, interceptor, plan = self.settings, self.interceptor, None
        if settings.record:
            header = SessionHeader(
                time=timestamp(),
                replica=self.replica,
                seed=settings.seed,
                profiles=tuple(profile.as_written() for profile in self.profile_manager.profiles),
                probe=settings.probes or None,
                bodies=None if settings.bodies else False,
            )
            named = settings.record if isinstance(settings.record, Path) else None
            budget = settings.disk_budget or (None if named else _DISK_BUDGET)
            plan = SessionPlan(named or self.state.sessions, header, is_folder=named is None, budget=budget)
        interceptor.accounting.recorder = RecorderClient(interceptor.redactor, plan, interceptor.event_log)
        await interceptor.accounting.recorder.detach(self._note_recorder_death)

    def _note_recorder_death(self) -> None:
        self.interceptor.metrics.recorder_restarts.inc()
        self.interceptor.event_log.warn("the recorder's process died, and is being started again.")


async def _bind(option: str, address: Address, listening: Awaitable[Address]) -> Address:
    try:
        return await listening
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            problem = "the port is already in use. Stop what is using it, or choose"
        else:
            # The text comes from the error's number, because asyncio wraps it in a long sentence of its own.
            number = error.errno or 0
            problem = f"{os.strerror(number).lower() if number > 0 else reason(error)}. Choose"
        raise UserError(f"cannot listen on {address}: {problem} another address with {option}.") from None
