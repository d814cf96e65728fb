"""The control port. Metrics and probes are open to anyone, and the API only to authorised clients."""

import asyncio
import hmac
import secrets
from collections.abc import Awaitable, Callable
from dataclasses import asdict
from typing import Annotated, Any

from aiohttp import web
from aiohttp.typedefs import Handler
from pydantic import BeforeValidator, Field

from stormproxy import __version__
from stormproxy.config.documents import ConfigModel, OneOrMany
from stormproxy.config.durations import Duration
from stormproxy.core.errors import UserError
from stormproxy.network.addresses import Address, names_loopback
from stormproxy.network.corporate import SERVER_NAME
from stormproxy.proxy.api import json_response, read_body
from stormproxy.proxy.game_routes import GameRoutes
from stormproxy.proxy.interceptor import Interceptor
from stormproxy.proxy.lanes import Lane
from stormproxy.proxy.profile_manager import ProfileManager
from stormproxy.proxy.recorder.jobs import Jobs
from stormproxy.proxy.session_tail import lines_after
from stormproxy.proxy.settings import Settings
from stormproxy.proxy.trial_routes import TrialRoutes
from stormproxy.rules.profile import Profile
from stormproxy.wire.messages import BODY_LIMIT, Request, Response

_PUBLIC = ("/metrics", "/healthz", "/readyz")
_NOT_RECORDING = "the proxy is not recording. Start it without --no-record."
_TEXT = (("content-type", "text/plain"),)
# Counts include every exchange that had ended when they were asked for, unless the recorder is this far behind.
_SECONDS_TO_COUNT = 1


def _name_or_profile(value: Any) -> str | Profile:
    return value if isinstance(value, str) else Profile.model_validate(value)


class _ApplyRequest(ConfigModel):
    profiles: Annotated[
        tuple[Annotated[Any, BeforeValidator(_name_or_profile)], ...], OneOrMany, Field(min_length=1)
    ]
    for_: Annotated[Duration, Field(gt=0, le=365 * 24 * 3600)] | None = Field(default=None, alias="for")


class ControlServer:
    def __init__(
        self,
        settings: Settings,
        interceptor: Interceptor,
        profile_manager: ProfileManager,
        listen_for: Callable[[Lane], Awaitable[Address]],
    ) -> None:
        self.facts: dict[str, Any] = {}
        """The fields of the status that never change. This is empty until the proxy is ready."""
        self.is_draining = False
        self._settings = settings
        self._interceptor = interceptor
        self._profile_manager = profile_manager
        self._games = GameRoutes(interceptor, profile_manager)
        # This tells a client that two addresses lead to one proxy.
        self._instance = secrets.token_hex(8)
        app = web.Application(middlewares=[self._check_access], client_max_size=4 * BODY_LIMIT)
        app.add_routes(
            [
                *(web.get(path, self._get_public) for path in _PUBLIC),
                web.get("/v1/status", self._status),
                web.put("/v1/profiles", self._apply),
                web.delete("/v1/profiles", self._clear),
                web.get("/v1/session", self._follow_session),
                web.post("/v1/session", self._new_session),
                *TrialRoutes(interceptor, profile_manager, listen_for).routes(),
                *self._games.routes(),
            ]
        )
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)

    async def listen(self, address: Address) -> Address:
        await self._runner.setup()
        await web.TCPSite(self._runner, *address).start()
        return Address(address.host, self._runner.addresses[0][1])

    async def close(self) -> None:
        if self._runner.server:
            await self._runner.cleanup()

    def answer_proxied(self, request: Request) -> Response:
        """Answer a request that came through the proxy itself. It may read metrics and probes, but not use the API."""
        if request.path in _PUBLIC:
            return self._public(request.path)
        return Response(403, _TEXT, b"The control API cannot be reached through the proxy.\n")

    @web.middleware
    async def _check_access(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            if request.path not in _PUBLIC:
                self._admit(request)
            return await handler(request)
        except UserError as error:
            status, why = 400, str(error)
        except web.HTTPError as error:
            status, why = error.status, error.text or ""
        response = json_response({"error": self._interceptor.redactor.text(why)}, status)
        response.headers.update(
            {"server": SERVER_NAME} | ({"www-authenticate": "Bearer"} if status == 401 else {})
        )
        return response

    def _admit(self, request: web.Request) -> None:
        token = self._settings.control_token
        # Web pages must not reach the API. One is recognised by its Origin or, after DNS rebinding, by its Host.
        if "origin" in request.headers:
            raise web.HTTPForbidden(text="the control API does not serve web pages.")
        if token:
            scheme, _, given = request.headers.get("authorization", "").partition(" ")
            is_right = hmac.compare_digest(
                *(each.strip().encode(errors="replace") for each in (given, token))
            )
            if not (is_right and scheme.lower() == "bearer"):
                raise web.HTTPUnauthorized(
                    text="the control API needs its token. Set STORMPROXY_CONTROL_TOKEN."
                )
        elif not self._settings.control.is_private:
            raise web.HTTPForbidden(
                text="off loopback, the control API is off. Start the proxy with --control-token."
            )
        elif not names_loopback(request.host):
            raise web.HTTPForbidden(text="without a token, the control API answers only to a loopback name.")
        if not self.facts or (self.is_draining and request.method == "PUT"):
            raise web.HTTPServiceUnavailable(text="the proxy is starting or stopping. Try again.")

    def _public(self, path: str) -> Response:
        if path == "/metrics":
            return self._interceptor.metrics.page()
        if path == "/readyz" and (self.is_draining or not self.facts):
            return Response(503, _TEXT, b"draining\n" if self.is_draining else b"starting\n")
        return Response(200, _TEXT, b"ok\n")

    async def _get_public(self, request: web.Request) -> web.Response:
        if request.path == "/metrics":
            await self._interceptor.accounting.recorder.catch_up(_SECONDS_TO_COUNT)
        page = self._public(request.path)
        return web.Response(status=page.status, headers=page.headers, body=page.body)

    async def _status(self, _: web.Request) -> web.Response:
        interceptor, manager = self._interceptor, self._profile_manager
        recorder = interceptor.accounting.recorder
        await recorder.catch_up(_SECONDS_TO_COUNT)
        now = {
            "profiles": [profile.name for profile in manager.profiles],
            "own_profiles": manager.own_names,
            "seconds_left": manager.seconds_left,
            "rules": [asdict(stats) for stats in manager.main.standing.schedule.rule_stats.values()],
            "gameday": self._games.status(),
            "instance": self._instance,
            "reload_errors": list(manager.reload_errors.values()),
            "trials": [lane.scope.trial for lane in manager.lanes.values() if lane.scope.trial],
            "session": recorder.path and str(recorder.path),
            "exchanges": interceptor.event_log.exchanges,
            "faults": interceptor.event_log.faults.total(),
            "open": len(interceptor.open),
        }
        return json_response({"stormproxy": __version__, "seed": self._settings.seed} | self.facts | now)

    async def _apply(self, request: web.Request) -> web.Response:
        wanted = await read_body(request, _ApplyRequest)
        self._profile_manager.apply(wanted.profiles, wanted.for_)
        return await self._status(request)

    async def _clear(self, request: web.Request) -> web.Response:
        self._profile_manager.clear()
        return await self._status(request)

    async def _follow_session(self, request: web.Request) -> web.Response:
        paths = self._interceptor.accounting.recorder.paths
        if not paths:
            raise web.HTTPConflict(text=_NOT_RECORDING)
        # The viewer may come from an earlier proxy at this address, whose cursor means nothing here.
        instance, _, cursor = request.query.get("after", "").partition(":")
        lines = await asyncio.to_thread(
            lines_after, tuple(paths), cursor if instance == self._instance else ""
        )
        headers = {
            "x-cursor": f"{self._instance}:{lines.cursor}",
            "x-follows-on": str(lines.follows_on).lower(),
        }
        return web.Response(body=lines.content, headers=headers, content_type="application/jsonl")

    async def _new_session(self, request: web.Request) -> web.Response:
        recorder = self._interceptor.accounting.recorder
        if recorder.path is None:
            raise web.HTTPConflict(text=_NOT_RECORDING)
        self._interceptor.send_open_streams()
        await recorder.ask(Jobs.rotate)
        return await self._status(request)
