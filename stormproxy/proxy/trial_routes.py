"""The driver's part of the control API. It is not public."""

import asyncio
import math
import secrets
import time
from collections.abc import Awaitable, Callable
from dataclasses import asdict

from aiohttp import web
from pydantic import BaseModel

from stormproxy.network.addresses import Address
from stormproxy.proxy.api import json_response, read_body
from stormproxy.proxy.interceptor import Interceptor
from stormproxy.proxy.lanes import Lane, RuleScope
from stormproxy.proxy.late_calls import wait_for_late_calls
from stormproxy.proxy.profile_manager import GAME_DAY_UNDER_WAY, ProfileManager
from stormproxy.redaction.field_rules import FieldRules
from stormproxy.replay.cassette import Cassette, Playback
from stormproxy.rules.schedule import Schedule
from stormproxy.rules.trials import TrialSpec
from stormproxy.session.records import ExchangeRecord, Volatility
from stormproxy.session.writer import redact_strings
from stormproxy.wire.json_values import parse, text_at


class _NewCassette(BaseModel):
    exchanges: list[ExchangeRecord]
    volatility: Volatility


class _TrialRequest(TrialSpec):
    redact: FieldRules | None = None


class TrialRoutes:
    def __init__(
        self,
        interceptor: Interceptor,
        profile_manager: ProfileManager,
        listen_for: Callable[[Lane], Awaitable[Address]],
    ) -> None:
        self._interceptor = interceptor
        self._new_lane = profile_manager.new_lane
        self._lanes = profile_manager.lanes
        self._manager = profile_manager
        self._listen_for = listen_for
        self._cassettes: dict[str, Cassette] = {}

    def routes(self) -> list[web.RouteDef]:
        return [
            web.post("/v1/lanes", self._add_lane),
            web.get("/v1/lanes/{lane}", self._get_lane),
            web.get("/v1/lanes/{lane}/trial", self._get_trial),
            web.put("/v1/lanes/{lane}/trial", self._begin_trial),
            web.delete("/v1/lanes/{lane}/trial", self._end_trial),
            web.put("/v1/lanes/{lane}/write-block", self._set_write_block),
            web.delete("/v1/lanes/{lane}/write-block", self._set_write_block),
            web.post("/v1/cassettes", self._add_cassette),
            web.get("/v1/cassettes/{cassette}", self._get_cassette),
            web.delete("/v1/cassettes/{cassette}", self._remove_cassette),
            web.post("/v1/redact", self._redact),
            web.post("/v1/credentials", self._find_credential),
        ]

    async def _add_lane(self, _: web.Request) -> web.Response:
        address = await self._listen_for(lane := self._new_lane())
        self._lanes[str(address.port)] = lane
        return json_response({"id": str(address.port), "proxy": address.url})

    async def _get_lane(self, request: web.Request) -> web.Response:
        lane = self._lane(request)
        return json_response(
            {
                "trial": lane.scope.trial,
                "quiet_seconds": time.monotonic() - lane.last_request,
                "tasks": len(asyncio.all_tasks()),
            }
        )

    async def _begin_trial(self, request: web.Request) -> web.Response:
        lane, spec = self._lane(request), await read_body(request, _TrialRequest)
        if spec.source:
            # The trial is redacted in this process, which must know the secrets that the agent met as it started.
            await self._interceptor.accounting.catch_up(lane.scope)
        if lane.scope.trial:
            raise web.HTTPConflict(text=f"the lane is carrying trial {lane.scope.trial} of another run")
        lane.trial = self._scope(spec, spec.id)
        for each in self._lanes.values():
            if each.write_block:
                each.write_block.expires = max(
                    each.write_block.expires, time.monotonic() + 3 * spec.lease_seconds
                )
        return json_response({})

    async def _set_write_block(self, request: web.Request) -> web.Response:
        lane = self._lane(request)
        lane.write_block = (
            self._scope(await read_body(request, _TrialRequest), None) if request.method == "PUT" else None
        )
        return json_response({})

    def _scope(self, spec: _TrialRequest, trial: str | None) -> RuleScope:
        if self._manager.end_game_day:
            raise web.HTTPConflict(text=GAME_DAY_UNDER_WAY)
        for secret in spec.secrets:
            self._interceptor.redactor.learn(secret)
        now, source = time.monotonic(), spec.source
        schedule = Schedule(spec.profiles, spec.seed, now, spec.seed_key or spec.id)
        playback = (
            Playback(
                self._cassette(source.cassette),
                source.live,
                learns=source.learns,
                edited_turns=source.edited_turns,
                max_tokens=source.max_tokens,
            )
            if source
            else None
        )
        return RuleScope(
            schedule,
            trial,
            spec.tools,
            expires=now + spec.lease_seconds,
            playback=playback,
            redact=spec.redact,
        )

    async def _add_cassette(self, request: web.Request) -> web.Response:
        given, name = await read_body(request, _NewCassette), secrets.token_hex(8)
        self._cassettes[name] = Cassette(given.exchanges, given.volatility)
        return json_response({"id": name})

    async def _get_cassette(self, request: web.Request) -> web.Response:
        return json_response(
            {"learned": sorted(self._cassette(request.match_info["cassette"]).index.learned)}
        )

    async def _remove_cassette(self, request: web.Request) -> web.Response:
        self._cassettes.pop(request.match_info["cassette"], None)
        return json_response({})

    def _cassette(self, name: str) -> Cassette:
        if name not in self._cassettes:
            raise web.HTTPNotFound(text="no such cassette")
        return self._cassettes[name]

    async def _end_trial(self, request: web.Request) -> web.Response:
        lane = self._lane(request)
        answered_at = time.monotonic() - lane.scope.started
        if lane.scope.trial:
            await wait_for_late_calls(
                lane, self._interceptor.accounting, float(request.query.get("patience", 0))
            )
        scope, lane.trial = lane.scope, None
        if not scope.trial:
            raise web.HTTPConflict(text="the lane carries no trial; its lease may have run out")
        await self._interceptor.let_settle(scope)
        # A fault must not outlive its trial. Other traffic, such as an event stream, is the agent's business.
        for exchange in [
            exchange
            for exchange in scope.open
            if exchange.is_waiting and (exchange.shots or not exchange.call.handshake)
        ]:
            exchange.abandon("open")
        return await self._traffic(scope, answered_at)

    async def _get_trial(self, request: web.Request) -> web.Response:
        scope = self._lane(request).scope
        await self._interceptor.let_settle(scope)
        return await self._traffic(scope)

    async def _traffic(self, scope: RuleScope, answered_at: float = math.inf) -> web.Response:
        exchanges = [
            record.as_json() | ({"late": True} if record.at > answered_at else {})
            for record in await self._interceptor.records_of(scope)
        ]
        return json_response(
            {
                "exchanges": list(map(scope.playback.with_recorded_labels, exchanges))
                if scope.playback
                else exchanges,
                "rules": [asdict(stats) for stats in scope.schedule.rule_stats.values()],
                "problems": scope.problems,
            }
        )

    async def _redact(self, request: web.Request) -> web.Response:
        """Only the proxy has seen the agent's keys, so only it can find them in the agent's answers."""
        redactor = self._interceptor.redactor
        asked = FieldRules(keep=request.query.getall("keep", ()), also=request.query.getall("also", ()))
        return json_response(
            redact_strings(parse(await request.read()), redactor.under(redactor.fields | asked))
        )

    async def _find_credential(self, request: web.Request) -> web.Response:
        text = text_at(parse(await request.read()), "text")
        return json_response({"found": self._interceptor.redactor.holds_credential(text)})

    def _lane(self, request: web.Request) -> Lane:
        if lane := self._lanes.get(request.match_info["lane"]):
            return lane
        raise web.HTTPNotFound(text="no such lane")
