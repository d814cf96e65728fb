"""The addon that puts our streams into a running mitmproxy."""

import io
import logging
import os
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mitmproxy import addonmanager, ctx
from mitmproxy.proxy import events, server_hooks
from mitmproxy.proxy.layers import http as mitm

from stormproxy.core.errors import UserError
from stormproxy.core.seeds import fresh_seed
from stormproxy.network.addresses import Address
from stormproxy.proxy.event_log import EventLog
from stormproxy.proxy.exchange import Exchange
from stormproxy.proxy.interceptor import Interceptor
from stormproxy.proxy.lanes import Lane, RuleScope
from stormproxy.proxy.mitm import parsers
from stormproxy.proxy.mitm.hosted import HostedStream, HostStream
from stormproxy.proxy.mitm.stream import Commands
from stormproxy.proxy.recorder.client import RecorderClient
from stormproxy.proxy.recorder.jobs import SessionPlan
from stormproxy.proxy.replicas import replica_name
from stormproxy.redaction.field_rules import FieldRules, field_name
from stormproxy.redaction.redactor import Redactor
from stormproxy.replay.loading import load_recording
from stormproxy.rules.loading import distinct, load_profile
from stormproxy.rules.profile import Profile
from stormproxy.rules.schedule import Schedule
from stormproxy.session.records import SessionHeader, timestamp
from stormproxy.wire.messages import Request

_OWN_MAKE_STREAM = mitm.HttpLayer.make_stream
_OPTIONS: dict[str, tuple[Any, Any, str]] = {
    "stormproxy_profile": (Sequence[str], [], "Built-in profiles or profile files to apply."),
    "stormproxy_seed": (int | None, None, "Repeat an earlier run's random choices."),
    "stormproxy_record": (str, "", "Record a stormproxy session to this new file."),
    "stormproxy_replay": (str, "", "Answer from this stormproxy session, and never dial out."),
    "stormproxy_redact_keep": (Sequence[str], [], "Fields that hold no secret."),
    "stormproxy_redact_also": (Sequence[str], [], "Fields whose values are always removed."),
    "stormproxy_paced": (bool, False, "Replay at the recorded pace."),
}

_MITMPROXY_PORT = 8080


class _LogStream(io.StringIO):
    def write(self, text: str) -> int:
        if text.strip():
            logging.info("stormproxy: %s", text.strip())
        return len(text)


class Stormproxy:
    """The addon. Its options can be changed while mitmproxy runs."""

    def __init__(self) -> None:
        self._event_log = EventLog(_LogStream())
        self._interceptor = Interceptor(self._event_log, Redactor(os.environ), None, paced=False)
        self._seed = fresh_seed()
        self._profiles: tuple[Profile, ...] = ()
        self._lane = Lane(RuleScope(Schedule((), self._seed, time.monotonic())))
        self._exchanges: dict[str, list[Exchange]] = {}

    def load(self, loader: addonmanager.Loader) -> None:
        for name, (kind, default, text) in _OPTIONS.items():
            loader.add_option(name, kind, default, text)

        def make_stream(http_layer: mitm.HttpLayer, stream_id: int) -> Commands:
            return self._make_stream(http_layer, stream_id)

        mitm.HttpLayer.make_stream = make_stream  # type: ignore[method-assign, assignment]
        parsers.install()

    def configure(self, updated: set[str]) -> None:
        try:
            if {"stormproxy_profile", "stormproxy_seed"} & updated:
                self._apply_profiles()
            if "stormproxy_replay" in updated:
                self._load_recording()
            if {"stormproxy_redact_keep", "stormproxy_redact_also"} & updated:
                self._apply_field_rules()
            if "stormproxy_record" in updated:
                self._start_recording()
        except UserError as error:
            # The error is logged because raising it would print a traceback. It still stops mitmproxy from starting.
            logging.error("stormproxy: %s", error)
        self._interceptor.paced = ctx.options.stormproxy_paced

    def running(self) -> None:
        names = ", ".join(profile.name for profile in self._profiles) or "none"
        self._event_log.say("ready", [f"ready; profiles: {names}; seed {self._seed}"])

    async def stormproxy_pause(self, over: Any) -> None:
        await over

    def server_connect(self, data: server_hooks.ServerConnectionHookData) -> None:
        if self._interceptor.recording is not None:
            data.server.error = "a stormproxy replay never dials out"

    def client_disconnected(self, client: Any) -> None:
        for exchange in self._exchanges.pop(client.id, ()):
            exchange.abandon()

    def done(self) -> None:
        mitm.HttpLayer.make_stream = _OWN_MAKE_STREAM  # type: ignore[method-assign]
        parsers.uninstall()
        self._interceptor.close()
        self._interceptor.accounting.recorder.close()
        self._event_log.summary(
            self._lane.standing.schedule.rule_stats.values(), ctx.options.stormproxy_record or None
        )

    def _make_stream(self, http_layer: mitm.HttpLayer, stream_id: int) -> Commands:
        client = http_layer.context.client
        handlers = ctx.master.addons.get("proxyserver").connections
        # Flows that mitmproxy replays by itself have no client.
        if (handler := handlers.get(client.id)) is None:
            http_layer.streams[stream_id] = HostStream(http_layer.context.fork(), stream_id)
            yield from http_layer.event_to_child(http_layer.streams[stream_id], events.Start())
            return

        def begin(request: Request) -> Exchange:
            exchange = self._interceptor.begin(self._lane, request)
            still_open = [each for each in self._exchanges.get(client.id, ()) if not each.is_over]
            self._exchanges[client.id] = [*still_open, exchange]
            return exchange

        stream = HostedStream(http_layer.context, stream_id, handler, begin)
        http_layer.streams[stream_id] = stream  # type: ignore[assignment]
        yield from http_layer.event_to_child(stream, events.Start())

    def _apply_profiles(self) -> None:
        self._profiles = distinct(map(load_profile, ctx.options.stormproxy_profile))
        self._seed = self._seed if ctx.options.stormproxy_seed is None else ctx.options.stormproxy_seed
        self._lane.standing.halt()
        self._lane.standing = RuleScope(Schedule(self._profiles, self._seed, time.monotonic()))

    def _apply_field_rules(self) -> None:
        try:
            keep = tuple(map(field_name, ctx.options.stormproxy_redact_keep))
            also = tuple(map(field_name, ctx.options.stormproxy_redact_also))
        except ValueError as error:
            raise UserError(f"{error}.") from None
        self._interceptor.redactor = self._interceptor.redactor.under(FieldRules(keep=keep, also=also))

    def _load_recording(self) -> None:
        path = ctx.options.stormproxy_replay
        warn = self._interceptor.event_log.notice
        self._interceptor.recording = load_recording(Path(path).expanduser(), (), warn) if path else None
        if path:
            # Without this option, mitmproxy would connect to the real host for each HTTPS connection.
            ctx.options.update(connection_strategy="lazy")

    def _start_recording(self) -> None:
        path, old = Path(ctx.options.stormproxy_record).expanduser(), self._interceptor.accounting.recorder
        if old.path == path:
            return
        profiles = tuple(profile.as_written() for profile in self._profiles)
        replica = replica_name(Address(ctx.options.listen_host, ctx.options.listen_port or _MITMPROXY_PORT))
        header = SessionHeader(time=timestamp(), replica=replica, seed=self._seed, profiles=profiles)
        plan = SessionPlan(path, header) if ctx.options.stormproxy_record else None
        self._interceptor.accounting.recorder = RecorderClient(
            self._interceptor.redactor, plan, self._event_log
        )
        old.close()
