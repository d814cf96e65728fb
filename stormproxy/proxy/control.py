"""The control port: metrics and probes for anyone, and the driver's API for this machine."""

import secrets
import time
from collections.abc import Awaitable, Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler
from pydantic import BaseModel, ValidationError

from stormproxy import __version__
from stormproxy.network.addresses import Address, is_loopback
from stormproxy.proxy.engine import Engine
from stormproxy.proxy.lanes import Lane, Stage
from stormproxy.rules.schedule import Schedule
from stormproxy.rules.trials import TrialOrder
from stormproxy.session.library import Library, Tape
from stormproxy.session.records import ExchangeRecord, Volatility
from stormproxy.session.writer import redact_strings
from stormproxy.wire.json_values import parse, serialise
from stormproxy.wire.messages import BODY_LIMIT, Request, Response

_PUBLIC = ("/metrics", "/healthz", "/readyz")
_TEXT = (("content-type", "text/plain"),)


class _Shelving(BaseModel):
    exchanges: list[ExchangeRecord]
    volatility: Volatility


class ControlServer:
    def __init__(
        self, engine: Engine, main: Lane, open_lane: Callable[[], Awaitable[tuple[Lane, Address]]]
    ) -> None:
        self._engine = engine
        self._lanes = {"main": main}
        self._open_lane = open_lane
        self._libraries: dict[str, Library] = {}
        self._status: dict[str, Any] | None = None
        app = web.Application(middlewares=[_local_programs_only], client_max_size=4 * BODY_LIMIT)
        app.add_routes(
            [
                *(web.get(path, self._get_public) for path in _PUBLIC),
                web.get("/v1/status", self._get_status),
                web.post("/v1/lanes", self._add_lane),
                web.get("/v1/lanes/{lane}", self._get_lane),
                web.get("/v1/lanes/{lane}/trial", self._get_trial),
                web.put("/v1/lanes/{lane}/trial", self._begin_trial),
                web.delete("/v1/lanes/{lane}/trial", self._end_trial),
                web.put("/v1/lanes/{lane}/guard", self._set_guard),
                web.delete("/v1/lanes/{lane}/guard", self._set_guard),
                web.post("/v1/libraries", self._add_library),
                web.get("/v1/libraries/{library}", self._get_library),
                web.delete("/v1/libraries/{library}", self._remove_library),
                web.post("/v1/redact", self._redact),
            ]
        )
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)

    async def listen(self, address: Address) -> Address:
        await self._runner.setup()
        await web.TCPSite(self._runner, *address).start()
        return Address(address.host, self._runner.addresses[0][1])

    def set_ready(self, listen: Address, agent_roots: Path) -> None:
        self._status = {"stormproxy": __version__, "proxy": listen.url, "roots": str(agent_roots)}

    async def close(self) -> None:
        if self._runner.server:
            await self._runner.cleanup()

    def answer_proxied(self, request: Request) -> Response:
        """For a shell that has the proxy variables set: it can read the metrics, and can control nothing."""
        if request.path in _PUBLIC:
            return self._public(request.path)
        return Response(403, _TEXT, b"The control API cannot be reached through the proxy.\n")

    def _public(self, path: str) -> Response:
        if path == "/metrics":
            return self._engine.metrics.page()
        if path == "/readyz" and self._status is None:
            return Response(503, _TEXT, b"starting\n")
        return Response(200, _TEXT, b"ok\n")

    async def _get_public(self, request: web.Request) -> web.Response:
        page = self._public(request.path)
        return web.Response(status=page.status, headers=page.headers, body=page.body)

    async def _get_status(self, _: web.Request) -> web.Response:
        if self._status is None:
            raise web.HTTPServiceUnavailable(text="starting")
        return _json(self._status)

    async def _add_lane(self, _: web.Request) -> web.Response:
        lane, address = await self._open_lane()
        self._lanes[str(address.port)] = lane
        return _json({"id": str(address.port), "proxy": address.url})

    async def _get_lane(self, request: web.Request) -> web.Response:
        lane = self._lane(request)
        return _json({"trial": lane.stage.trial, "quiet_seconds": time.monotonic() - lane.last_request})

    async def _begin_trial(self, request: web.Request) -> web.Response:
        lane, order = self._lane(request), await _read(request, TrialOrder)
        if lane.stage.trial:
            raise web.HTTPConflict(text=f"the lane is carrying trial {lane.stage.trial} of another run")
        lane.trial = self._stage(order, order.id)
        for each in self._lanes.values():
            if each.guard:
                each.guard.expires = max(each.guard.expires, time.monotonic() + 3 * order.lease_seconds)
        return _json({})

    async def _set_guard(self, request: web.Request) -> web.Response:
        lane = self._lane(request)
        lane.guard = self._stage(await _read(request, TrialOrder), None) if request.method == "PUT" else None
        return _json({})

    def _stage(self, order: TrialOrder, trial: str | None) -> Stage:
        for secret in order.secrets:
            self._engine.redactor.learn(secret)
        now, source = time.monotonic(), order.source
        schedule = Schedule(order.profiles, order.seed, now, order.draws or order.id)
        tape = Tape(self._library(source.library), source.live, learns=source.learns) if source else None
        return Stage(schedule, trial, order.tools, expires=now + order.lease_seconds, tape=tape)

    async def _add_library(self, request: web.Request) -> web.Response:
        given, name = await _read(request, _Shelving), secrets.token_hex(8)
        self._libraries[name] = Library(given.exchanges, given.volatility)
        return _json({"id": name})

    async def _get_library(self, request: web.Request) -> web.Response:
        return _json({"learned": sorted(self._library(request.match_info["library"]).index.learned)})

    async def _remove_library(self, request: web.Request) -> web.Response:
        self._libraries.pop(request.match_info["library"], None)
        return _json({})

    def _library(self, name: str) -> Library:
        if name not in self._libraries:
            raise web.HTTPNotFound(text="no such library")
        return self._libraries[name]

    async def _end_trial(self, request: web.Request) -> web.Response:
        lane = self._lane(request)
        stage, lane.trial = lane.stage, None
        if not stage.trial:
            raise web.HTTPConflict(text="the lane carries no trial; its lease may have run out")
        await self._engine.let_settle(stage)
        # A fault must not outlive its trial. Other traffic, such as an event stream, is the agent's business.
        for exchange in [
            exchange
            for exchange in stage.open
            if exchange.is_waiting and (exchange.shots or not exchange.call.handshake)
        ]:
            exchange.abandon("open")
        return self._traffic(stage)

    async def _get_trial(self, request: web.Request) -> web.Response:
        stage = self._lane(request).stage
        await self._engine.let_settle(stage)
        return self._traffic(stage)

    def _traffic(self, stage: Stage) -> web.Response:
        records = stage.records + [self._engine.snapshot(exchange) for exchange in stage.open]
        return _json(
            {
                "exchanges": [record.as_json() for record in sorted(records, key=lambda record: record.id)],
                "rules": [asdict(tally) for tally in stage.schedule.tallies.values()],
                "problems": stage.problems,
            }
        )

    async def _redact(self, request: web.Request) -> web.Response:
        """Only the proxy has seen the agent's keys, so only it can find them in the agent's answers."""
        return _json(redact_strings(parse(await request.read()), self._engine.redactor))

    def _lane(self, request: web.Request) -> Lane:
        if lane := self._lanes.get(request.match_info["lane"]):
            return lane
        raise web.HTTPNotFound(text="no such lane")


@web.middleware
async def _local_programs_only(request: web.Request, handler: Handler) -> web.StreamResponse:
    # A web page gives itself away by its Origin or, after DNS rebinding, by its Host.
    local = is_loopback(request.remote or "") and is_loopback(request.url.host or "")
    if request.path not in _PUBLIC and (not local or "origin" in request.headers):
        raise web.HTTPForbidden(text="the control API serves programs on this machine only")
    return await handler(request)


async def _read[T: BaseModel](request: web.Request, model: type[T]) -> T:
    try:
        return model.model_validate(parse(await request.read()))
    except ValidationError as error:
        raise web.HTTPBadRequest(text=error.json(include_input=False, include_context=False)) from None


def _json(value: object) -> web.Response:
    return web.Response(body=serialise(value), content_type="application/json")
