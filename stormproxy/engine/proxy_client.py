"""The driver's side of the control API, for a proxy that it started or one that it found running."""

import asyncio
import json
import os
import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import httpx

from stormproxy.core.errors import ProxyError, UserError
from stormproxy.network.addresses import Address
from stormproxy.network.control_api import client_options
from stormproxy.network.corporate import SERVER_NAME
from stormproxy.redaction.field_rules import FieldRules
from stormproxy.rules.counting import RuleStats
from stormproxy.rules.trials import TrialSpec
from stormproxy.session.records import ExchangeRecord, Volatility
from stormproxy.wire.json_values import parse, serialise, text_at

_SECONDS_TO_ANSWER = 30


@dataclass(frozen=True)
class LaneAddress:
    id: str
    proxy_url: str


@dataclass(frozen=True)
class Traffic:
    exchanges: tuple[ExchangeRecord, ...] = ()
    rule_stats: tuple[RuleStats, ...] = ()
    problems: tuple[str, ...] = ()


class ProxyClient:
    def __init__(self, url: str) -> None:
        self.url = url
        token = os.environ.get("STORMPROXY_CONTROL_TOKEN", "").strip()
        self._http = httpx.AsyncClient(base_url=url, timeout=_SECONDS_TO_ANSWER, **client_options(token))
        self._cassettes: list[str] = []
        self.main_lane: LaneAddress
        self.roots: Path
        self.secrets: tuple[str, ...] = ()
        """Values that the proxy could not otherwise know for secrets. They go with every order, as `fields` does."""
        self.fields = FieldRules()

    async def greet(self) -> None:
        status = await self._call("GET", "/v1/status")
        if not text_at(status, "stormproxy"):
            raise ProxyError(f"{self.url} is not a stormproxy")
        self.main_lane, self.roots = LaneAddress("main", status["proxy"]), Path(status["roots"])

    async def open_lane(self) -> LaneAddress:
        lane = await self._call("POST", "/v1/lanes")
        return LaneAddress(lane["id"], lane["proxy"])

    async def begin_trial(self, lane: LaneAddress, trial_spec: TrialSpec) -> None:
        await self._call("PUT", f"/v1/lanes/{lane.id}/trial", self._written(trial_spec))

    def _written(self, trial_spec: TrialSpec) -> dict[str, Any]:
        given = trial_spec.model_dump(mode="json", exclude_unset=True, exclude_none=True)
        given["secrets"] = [*trial_spec.secrets, *self.secrets]
        return given | ({"redact": self.fields.model_dump()} if self.fields else {})

    async def end_trial(self, lane: LaneAddress, patience: float = 0) -> Traffic:
        """`patience` is how many seconds the proxy may wait for calls that come after the answer."""
        return await self._traffic("DELETE", lane, f"?patience={patience}")

    async def traffic_so_far(self, lane: LaneAddress) -> Traffic:
        return await self._traffic("GET", lane)

    async def _traffic(self, method: str, lane: LaneAddress, query: str = "") -> Traffic:
        seen = await self._call(method, f"/v1/lanes/{lane.id}/trial{query}")
        return Traffic(
            tuple(map(ExchangeRecord.model_validate, seen["exchanges"])),
            tuple(RuleStats(**stats) for stats in seen["rules"]),
            tuple(seen["problems"]),
        )

    async def set_write_block(self, lane: LaneAddress, trial_spec: TrialSpec | None) -> None:
        given = trial_spec and self._written(trial_spec)
        await self._call("PUT" if trial_spec else "DELETE", f"/v1/lanes/{lane.id}/write-block", given)

    async def add_cassette(self, exchanges: Sequence[ExchangeRecord], volatility: Volatility) -> str:
        given = {"exchanges": [each.as_json() for each in exchanges], "volatility": volatility.as_json()}
        self._cassettes.append(text_at(await self._call("POST", "/v1/cassettes", given), "id"))
        return self._cassettes[-1]

    async def learned(self, cassette: str) -> tuple[str, ...]:
        return tuple((await self._call("GET", f"/v1/cassettes/{cassette}"))["learned"])

    async def remove_cassettes(self) -> None:
        with suppress(ProxyError):
            while self._cassettes:
                await self._call("DELETE", f"/v1/cassettes/{self._cassettes.pop()}")

    async def quiet_seconds(self, lane: LaneAddress) -> float:
        return float((await self._call("GET", f"/v1/lanes/{lane.id}"))["quiet_seconds"])

    async def redact(self, value: Any, fields: FieldRules) -> Any:
        return await self._call("POST", f"/v1/redact?{urlencode(fields.model_dump(), doseq=True)}", value)

    async def holds_credential(self, text: str) -> bool:
        return bool((await self._call("POST", "/v1/credentials", {"text": text}))["found"])

    async def close(self) -> None:
        await self._http.aclose()

    async def _call(self, method: str, path: str, value: Any = None) -> Any:
        try:
            response = await self._http.request(
                method, path, content=None if value is None else serialise(value)
            )
        except httpx.HTTPError as error:
            raise ProxyError(f"The proxy at {self.url} did not answer ({type(error).__name__}).") from None
        if not response.is_success:
            why = text_at(parse(response.content), "error") or response.text
            is_locked = response.status_code in (401, 403) and response.headers.get("server") == SERVER_NAME
            raise (UserError if is_locked else ProxyError)(f"The proxy at {self.url} refused: {why[:300]}")
        return parse(response.content)


async def find_proxy(control: Address) -> ProxyClient | None:
    client = ProxyClient(control.url)
    try:
        await asyncio.wait_for(client.greet(), 3)
    except (ProxyError, TimeoutError):
        await client.close()
        return None
    return client


@asynccontextmanager
async def start_proxy(
    listen: Address, state_dir: Path | None, upstream_ca: Path | None
) -> AsyncIterator[ProxyClient]:
    """It ends when its input closes, so it cannot outlive the driver, and Ctrl-C does not reach it first."""
    pipe = asyncio.subprocess.PIPE
    # -P, or a folder named stormproxy in the user's project would be imported in our place.
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-P", "-m", "stormproxy.proxy", stdin=pipe, stdout=pipe, start_new_session=True
    )
    assert process.stdin is not None and process.stdout is not None
    try:
        settings = {"listen": listen, "state_dir": state_dir, "upstream_ca": upstream_ca}
        process.stdin.write(json.dumps(settings, default=str).encode() + b"\n")
        greeting = parse(await process.stdout.readline())
        if not (url := text_at(greeting, "control")):
            raise UserError(text_at(greeting, "error") or "the proxy did not start. Its own error is above.")
        client = ProxyClient(url)
        try:
            await client.greet()
            yield client
        finally:
            await client.close()
    finally:
        process.stdin.close()
        with suppress(TimeoutError):
            await asyncio.wait_for(process.wait(), 5)
        if process.returncode is None:
            process.kill()
            await process.wait()
