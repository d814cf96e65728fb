"""One proxy of a game day, through its control API."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx
from pydantic import ValidationError

from stormproxy.core.errors import ProxyError, reason
from stormproxy.core.text import excerpt
from stormproxy.network.control_api import client_options
from stormproxy.results.tallies import Progress
from stormproxy.rules.timetable import Timetable
from stormproxy.wire.json_values import Object, count_at, object_at, parse, serialise, text_at

_SECONDS_TO_ANSWER = 10
_NOBODY = "no stormproxy answers there. Check that it runs, and the address given with --control."


class Refusal(ProxyError):
    """The proxy answered with an error or is gone, so it is no use asking again."""


class Replica:
    def __init__(self, url: str, token: str | None, game: str) -> None:
        self.url = url
        self.name = url
        self.instance = ""
        self.is_recording = False
        self.progress = Progress()
        """The latest that it has reported."""
        self.is_lost = False
        """It did not confirm the end, so its last counts and its sessions are missing."""
        self._game = f"/v1/gamedays/{game}"
        self._http = httpx.AsyncClient(timeout=_SECONDS_TO_ANSWER, **client_options(token))

    async def greet(self) -> None:
        try:
            status = await self._call("GET", "/v1/status")
        except Refusal:
            raise
        except ProxyError:
            status = {}
        if not text_at(status, "stormproxy"):
            raise Refusal(_NOBODY)
        if "gameday" not in status:
            raise Refusal(
                f"stormproxy {excerpt(status['stormproxy'], 20)} cannot run a game day. Upgrade it."
            )
        self.name, self.instance = text_at(status, "replica") or self.url, text_at(status, "instance")
        self.is_recording = bool(status.get("session"))

    async def reserve(self, timetable: Timetable) -> None:
        await self._advance(
            "PUT", "", timetable.model_dump(mode="json", exclude_unset=True, exclude_none=True)
        )

    async def start(self) -> None:
        await self._advance("POST", "/start")

    async def renew(self) -> None:
        await self._advance("POST", "/lease")

    async def stop(self) -> None:
        """End the game day if it is still on, and fetch its full counts."""
        await self._advance("DELETE", "")

    async def count_sessions(self) -> int:
        return count_at(await self._call("GET", f"{self._game}/sessions"), "files") or 0

    async def download_session(self, number: int, path: Path) -> None:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with _as_proxy_errors():
                async with self._http.stream("GET", f"{self.url}{self._game}/sessions/{number}") as response:
                    await _check(response)
                    with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
                        async for chunk in response.aiter_bytes():
                            file.write(chunk)
        except OSError as error:
            raise ProxyError(f"cannot write {path}: {reason(error)}.") from None

    async def close(self) -> None:
        await self._http.aclose()

    async def _advance(self, method: str, path: str, body: object = None) -> None:
        answer = await self._call(method, self._game + path, body)
        try:
            self.progress = Progress.model_validate(answer)
        except ValidationError:
            raise Refusal(
                "its answer cannot be read. Use one release of stormproxy for both sides."
            ) from None

    async def _call(self, method: str, path: str, body: object = None) -> Object:
        with _as_proxy_errors():
            content = None if body is None else serialise(body)
            response = await self._http.request(method, self.url + path, content=content)
            await _check(response)
        return object_at(parse(response.content))


async def _check(response: httpx.Response) -> None:
    if not response.is_success:
        if why := text_at(parse(await response.aread()), "error"):
            raise Refusal(excerpt(why, 400))
        raise ProxyError(f"it answered {response.status_code}.")


@contextmanager
def _as_proxy_errors() -> Iterator[None]:
    try:
        yield
    except httpx.ConnectError:
        raise Refusal(_NOBODY) from None
    except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
        raise ProxyError(f"it did not answer ({type(error).__name__}).") from None
