"""The part of the control API that `stormproxy gameday` uses."""

import asyncio
import time
from typing import Any

from aiohttp import web

from stormproxy.core.errors import reason
from stormproxy.history.endings import Ending
from stormproxy.proxy.api import json_response, read_body
from stormproxy.proxy.exchange import Exchange
from stormproxy.proxy.game_day import GameDay
from stormproxy.proxy.interceptor import Interceptor
from stormproxy.proxy.profile_manager import GAME_DAY_UNDER_WAY, ProfileManager
from stormproxy.proxy.recent_calls import RecentCalls
from stormproxy.proxy.recorder.jobs import Jobs
from stormproxy.rules.loading import distinct
from stormproxy.rules.timetable import Timetable
from stormproxy.session.recorder import Excerpt
from stormproxy.session.records import ExchangeRecord

_CHUNK_BYTES = 256 * 1024
_SECONDS_TO_COUNT = 1


class GameRoutes:
    def __init__(self, interceptor: Interceptor, manager: ProfileManager) -> None:
        self._interceptor = interceptor
        self._accounting = interceptor.accounting
        self._manager = manager
        self._unfaulted = RecentCalls()
        self._game: GameDay | None = None
        """The latest one. It is kept after its end, so that its counts and sessions can be collected."""
        interceptor.accounting.on_counted = self._count

    def routes(self) -> list[web.RouteDef]:
        return [
            web.put("/v1/gamedays/{name}", self._reserve),
            web.post("/v1/gamedays/{name}/start", self._start),
            web.post("/v1/gamedays/{name}/lease", self._renew),
            web.delete("/v1/gamedays/{name}", self._stop),
            web.get("/v1/gamedays/{name}/sessions", self._count_sessions),
            web.get(r"/v1/gamedays/{name}/sessions/{number:\d{1,9}}", self._send_session),
        ]

    def status(self) -> dict[str, Any] | None:
        return self._game.status() if self._game and not self._game.ended else None

    def _count(self, exchange: Exchange, record: ExchangeRecord, ending: Ending) -> None:
        counts = self._game.counts if self._game else None
        failed = counts.has_failed(exchange, ended_badly=ending.failed) if counts else ending.failed
        if not (record.faults or record.trial):
            self._unfaulted.add(time.monotonic(), failed=failed)
        if counts:
            counts.add(exchange, record, failed=failed)

    async def _reserve(self, request: web.Request) -> web.Response:
        timetable, lane = await read_body(request, Timetable), self._manager.main
        for stage in timetable.stages:
            distinct(stage.profiles)
        if self.status():
            raise web.HTTPConflict(text=GAME_DAY_UNDER_WAY)
        if lane.scope is not lane.standing:
            raise web.HTTPConflict(text="a run or a hunt is using the proxy. Wait until it has ended.")
        self._game = GameDay(
            request.match_info["name"], timetable, self._interceptor, self._manager, self._unfaulted
        )
        return self._progress(self._game)

    async def _start(self, request: web.Request) -> web.Response:
        (game := self._named(request)).start()
        return self._progress(game)

    async def _renew(self, request: web.Request) -> web.Response:
        (game := self._named(request)).renew()
        return self._progress(game)

    async def _stop(self, request: web.Request) -> web.Response:
        (game := self._named(request)).end("stopped")
        await self._accounting.recorder.catch_up(_SECONDS_TO_COUNT)
        return self._progress(game, in_full=True)

    async def _count_sessions(self, request: web.Request) -> web.Response:
        self._accounting.losses.flush()
        await self._accounting.recorder.catch_up(_SECONDS_TO_COUNT)
        return json_response({"files": len(self._excerpts(request))})

    async def _send_session(self, request: web.Request) -> web.StreamResponse:
        excerpts, number = self._excerpts(request), int(request.match_info["number"])
        if number >= len(excerpts):
            raise web.HTTPNotFound(text="the game day has no such session file.")
        path, opening, start = excerpts[number]
        try:
            file = path.open("rb")
        except OSError as error:
            raise web.HTTPGone(
                text=f"{path}: {reason(error)}. Raise --disk-budget, if that deleted it."
            ) from None
        with file:
            left = max(0, await self._accounting.recorder.ask(Jobs.size_of, path) - start)
            head = file.readline() + opening if start else b""
            file.seek(start)
            response = web.StreamResponse(headers={"content-type": "application/jsonl"})
            response.content_length = len(head) + left
            try:
                await response.prepare(request)
                await response.write(head)
                while chunk := await asyncio.to_thread(file.read, min(left, _CHUNK_BYTES)):
                    await response.write(chunk)
                    left -= len(chunk)
            except OSError:
                response.force_close()
        return response

    def _excerpts(self, request: web.Request) -> list[Excerpt]:
        mark, recorder = self._named(request).mark, self._accounting.recorder
        return recorder.since(mark) if mark else []

    def _named(self, request: web.Request) -> GameDay:
        if self._game is None or self._game.name != request.match_info["name"]:
            raise web.HTTPNotFound(
                text="the proxy does not know this game day, so it may have been restarted."
            )
        return self._game

    def _progress(self, game: GameDay, *, in_full: bool = False) -> web.Response:
        return json_response(game.progress(in_full=in_full).model_dump(mode="json"))
