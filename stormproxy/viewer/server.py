"""Serves the page and its data to one user: whoever has the token in the printed URL."""

import asyncio
import hmac
import secrets
import threading
from collections.abc import Callable
from functools import cache

from aiohttp import web
from aiohttp.typedefs import Handler
from cachetools import TTLCache, cached

from stormproxy.core.errors import UserError, reason
from stormproxy.network.addresses import Address, names_loopback
from stormproxy.rules.loading import built_in_profiles, read_profile_file
from stormproxy.viewer.exchanges import find_exchange, list_exchanges
from stormproxy.viewer.follower import Follower
from stormproxy.viewer.game_days import game_day_on_proxy
from stormproxy.viewer.page import page
from stormproxy.viewer.proxy import Proxy
from stormproxy.viewer.stories import call_in, story_of
from stormproxy.wire.json_values import Object, parse, serialise, text_at

_LONGEST_TEXT = 200_000
_SECONDS_TO_KEEP_A_STATUS = 0.4
_HEADERS = {
    "cache-control": "no-store",
    "content-security-policy": "frame-ancestors 'none'",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "no-referrer",
    "x-content-type-options": "nosniff",
}


class ViewerServer:
    def __init__(self, follower: Follower, proxy: Proxy | None, address: Address) -> None:
        self._follower, self._address, self._has_proxy = follower, address, proxy is not None
        self._token = secrets.token_urlsafe(24)
        app = web.Application(middlewares=[self._check_access])
        app.router.add_get("/", self._page)
        app.router.add_get("/api/overview", self._overview)
        for path, answer in {
            "story": self._story,
            "call": self._call,
            "exchanges": lambda query: list_exchanges(follower.latest().snapshot, query),
            "exchange": lambda query: find_exchange(
                follower.latest().snapshot, query.get("key", ""), _LONGEST_TEXT
            ),
        }.items():
            app.router.add_get(f"/api/{path}", _in_a_thread(answer))
        if proxy:
            app.add_routes(_proxy_routes(proxy))
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.2)

    async def start(self) -> str:
        """Returns the URL to open."""
        await self._runner.setup()
        try:
            await web.TCPSite(self._runner, *self._address).start()
        except OSError as error:
            raise UserError(
                f"cannot listen on {self._address}: {reason(error)}. Choose another --listen."
            ) from None
        return f"{Address(self._address.host, self._runner.addresses[0][1]).url}/?token={self._token}"

    async def close(self) -> None:
        await self._runner.cleanup()

    @web.middleware
    async def _check_access(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            self._admit(request)
            response = await handler(request)
        except UserError as error:
            response = web.Response(
                status=400, body=str(error).encode(errors="replace"), content_type="text/plain"
            )
        except web.HTTPError as error:
            response = web.Response(status=error.status, text=error.text)
        response.headers.update(_HEADERS)
        return response

    def _admit(self, request: web.Request) -> None:
        # Another site's page shows itself by its Origin or, after DNS rebinding, by its Host.
        is_ours = request.headers.get("origin", f"http://{request.host}") == f"http://{request.host}"
        if not is_ours or (self._address.is_private and not names_loopback(request.host)):
            raise web.HTTPForbidden(text="The viewer answers only its own page, at its own address.")
        # The token is not kept in a cookie, because a browser sends those to every port of a host.
        given = request.query.get("token") or request.headers.get("authorization", "").removeprefix("Bearer ")
        if not hmac.compare_digest(given.encode(errors="replace"), self._token.encode()):
            raise web.HTTPUnauthorized(
                text="Open the whole URL that `stormproxy ui` printed. It holds the token."
            )

    async def _page(self, _: web.Request) -> web.Response:
        return web.Response(body=page("stormproxy"), content_type="text/html", charset="utf-8")

    async def _overview(self, request: web.Request) -> web.Response:
        version, _, overview = self._follower.latest()
        is_known = request.query.get("version") == str(version)
        fields = (
            serialise(self._has_proxy),
            serialise(self._follower.problem),
            b"null" if is_known else overview,
        )
        body = b'{"has_proxy":%s,"problem":%s,"overview":%s}' % fields
        return web.Response(body=body, content_type="application/json")

    def _story(self, query: dict[str, str]) -> Object:
        histories = self._follower.latest().snapshot.histories
        return story_of(histories.trial(query.get("id", "")), histories)

    def _call(self, query: dict[str, str]) -> Object:
        histories, number = self._follower.latest().snapshot.histories, query.get("number", "")[:9]
        at, is_clean = int(number) if number.isdecimal() else -1, query.get("run") == "clean"
        return call_in(histories, query.get("id", ""), at, is_clean=is_clean, longest=_LONGEST_TEXT)


def _in_a_thread(answer: Callable[[dict[str, str]], Object]) -> Handler:
    async def handle(request: web.Request) -> web.Response:
        body = await asyncio.to_thread(lambda: serialise(answer(dict(request.query))))
        return web.Response(body=body, content_type="application/json")

    return handle


def _proxy_routes(proxy: Proxy) -> list[web.RouteDef]:
    # However many pages are open, the proxy is asked no more often than for one.
    recent: TTLCache[object, Object] = TTLCache(1, _SECONDS_TO_KEEP_A_STATUS)
    status = cached(recent, lock=(lock := threading.Lock()))(proxy.status)

    def changed(new_status: Object) -> Object:
        with lock:
            recent.clear()
        return _shown(new_status)

    async def apply(request: web.Request) -> web.StreamResponse:
        order = parse(await request.read())
        profile, duration = text_at(order, "profile"), text_at(order, "for")
        return await _in_a_thread(lambda _: changed(proxy.apply(profile, duration)))(request)

    return [
        web.get("/api/proxy", _in_a_thread(lambda _: _shown(status()))),
        web.put("/api/faults", apply),
        web.delete("/api/faults", _in_a_thread(lambda _: changed(proxy.clear()))),
    ]


def _shown(status: Object) -> Object:
    choices = dict.fromkeys(status.get("own_profiles", ()), "A profile that the proxy was started with.")
    return status | {"gameday": game_day_on_proxy(status), "choices": choices | _built_in_profiles()}


@cache
def _built_in_profiles() -> dict[str, str]:
    return {name: read_profile_file(path).description for name, path in built_in_profiles().items()}
