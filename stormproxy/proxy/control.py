"""The control port: metrics and probes for anyone, and the driver's API for this machine."""

import time
from collections.abc import Awaitable, Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler
from pydantic import ValidationError

from stormproxy import __version__
from stormproxy.network.addresses import Address, is_loopback
from stormproxy.proxy.engine import Engine
from stormproxy.proxy.lanes import Lane, Stage
from stormproxy.rules.schedule import Schedule
from stormproxy.rules.trials import TrialOrder
from stormproxy.session.writer import redact_strings
from stormproxy.wire.json_values import parse, serialise
from stormproxy.wire.messages import BODY_LIMIT, Request, Response

_PUBLIC = ("/metrics", "/healthz", "/readyz")
_TEXT = (("content-type", "text/plain"),)


class ControlServer:
    def __init__(
        self, engine: Engine, main: Lane, open_lane: Callable[[], Awaitable[tuple[Lane, Address]]]
    ) -> None:
        self._engine = engine
        self._lanes = {"main": main}
        self._open_lane = open_lane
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
        lane = self._lane(request)
        try:
            order = TrialOrder.model_validate(parse(await request.read()))
        except ValidationError as error:
            raise web.HTTPBadRequest(text=error.json(include_input=False, include_context=False)) from None
        if lane.stage.trial:
            raise web.HTTPConflict(text=f"the lane is carrying trial {lane.stage.trial} of another run")
        for secret in order.secrets:
            self._engine.redactor.learn(secret)
        now = time.monotonic()
        schedule = Schedule(order.profiles, order.seed, now, order.id)
        lane.trial = Stage(schedule, order.id, order.tools, expires=now + order.lease_seconds)
        return _json({})

    async def _end_trial(self, request: web.Request) -> web.Response:
        lane = self._lane(request)
        stage, lane.trial = lane.stage, None
        if not stage.trial:
            raise web.HTTPConflict(text="the lane carries no trial; its lease may have run out")
        await self._engine.let_settle(stage)
        # A fault must not outlive its trial. Other traffic, such as an event stream, is the agent's business.
        for exchange in [exchange for exchange in stage.open if exchange.is_waiting]:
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


def _json(value: object) -> web.Response:
    return web.Response(body=serialise(value), content_type="application/json")
