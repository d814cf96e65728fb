"""The conditions of `abort_if`. Each is asked again and again whether the game day may go on."""

import asyncio
import re
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from urllib.parse import urlsplit

import httpx

from stormproxy.config.durations import format_duration
from stormproxy.core.text import excerpt, percent, plural
from stormproxy.gameday.replicas import Replica
from stormproxy.suites.plans import AbortConditions
from stormproxy.wire.json_values import as_text, dig, object_at, objects_at, parse, text_at

_SECONDS_TO_ANSWER = 3
# A rate among fewer calls than this may be chance, so it must stay over the limit for a moment.
_ENOUGH_CALLS = 20
_SECONDS_OF_DOUBT = 2
_QUOTED = re.compile(r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|`[^`]*`""")
_GIVES_ZERO_OR_ONE = re.compile(r"[<>=]\s*bool\b", re.IGNORECASE)


class Abort(Exception):
    """The game day must stop, for the reason in the message."""


class Condition(ABC):
    interval = 1.0

    @abstractmethod
    async def check(self) -> bool:
        """Raises Abort if the condition is met. Returns False if it is too early to tell."""


class FailureRate(Condition):
    interval = 0.1

    def __init__(self, limit: float, over: float, replicas: Sequence[Replica], window: int) -> None:
        self._limit = limit
        self._over = format_duration(over)
        self._replicas = replicas
        self._window = window
        self._exceeded_since: float | None = None

    async def check(self) -> bool:
        counts = [each.progress.windows[self._window] for each in self._replicas]
        calls, failed = map(sum, zip(*counts, strict=True))
        if not calls or failed / calls <= self._limit:
            self._exceeded_since = None
            return True
        self._exceeded_since = self._exceeded_since or time.monotonic()
        if calls < _ENOUGH_CALLS and time.monotonic() - self._exceeded_since < _SECONDS_OF_DOUBT:
            return False
        raise Abort(
            f"the failure rate was {percent(failed / calls)} ({failed} of {plural(calls, 'call')} in {self._over}), "
            f"and its limit is {percent(self._limit)}."
        )

    def __str__(self) -> str:
        return f"more than {percent(self._limit)} of the calls in {self._over} fail"


class Probe(Condition):
    def __init__(self, url: str, http: httpx.AsyncClient) -> None:
        self._url = url
        self._http = http

    async def check(self) -> bool:
        name = f"the probe {_without_secrets(self._url)}"
        response = await _ask(name, self._http, self._url, None)
        if not response.is_success:
            raise Abort(f"{name} answered {response.status_code}.")
        return True

    def __str__(self) -> str:
        return f"{_without_secrets(self._url)} is unhealthy"


class Query(Condition):
    def __init__(self, promql: str, server: str, http: httpx.AsyncClient) -> None:
        parts = urlsplit(server)
        self._url = parts._replace(
            path=parts.path.rstrip("/").removesuffix("/api/v1/query") + "/api/v1/query"
        ).geturl()
        self._promql = promql
        self._http = http

    async def check(self) -> bool:
        name = f"Prometheus at {_without_secrets(self._url)}"
        response = await _ask(name, self._http, self._url, self._promql)
        answer = parse(response.content)
        kind, result = text_at(answer, "data", "resultType"), dig(answer, "data", "result")
        if not response.is_success or text_at(answer, "status") != "success" or not isinstance(result, list):
            why = excerpt(text_at(answer, "error")) or f"it answered {response.status_code}, with no result"
            raise Abort(f"{name} could not answer the promql query: {why}.")
        if kind not in ("vector", "scalar"):
            raise Abort(
                "the promql query gives no single value for each series. Write it as an alerting rule's."
            )
        series = [{"value": result}] if kind == "scalar" else objects_at(answer, "data", "result")
        zero_is_false = kind == "scalar" or _GIVES_ZERO_OR_ONE.search(_QUOTED.sub("", self._promql))
        for each in series:
            value = (
                as_text(each["value"][-1])
                if isinstance(each.get("value"), list) and each["value"]
                else "a value"
            )
            if not (zero_is_false and value == "0"):
                labels = excerpt(as_text(object_at(each, "metric")), 120).removeprefix("{}")
                found = excerpt(value, 30) + (labels and f" for {labels}")
                raise Abort(f"the promql query {excerpt(self._promql, 120)} gave {found}.")
        return True

    def __str__(self) -> str:
        return f"{excerpt(self._promql, 120)} holds"


def conditions_of(
    abort_if: Iterable[AbortConditions], replicas: Sequence[Replica], http: httpx.AsyncClient
) -> list[Condition]:
    rates: list[Condition] = []
    others: list[Condition] = []
    for each in abort_if:
        if each.failure_rate is not None:
            rates.append(FailureRate(each.failure_rate, each.over, replicas, len(rates)))
        if each.probe:
            others.append(Probe(each.probe, http))
        if each.promql and each.prometheus:
            others.append(Query(each.promql, each.prometheus, http))
    return rates + others


async def _ask(name: str, http: httpx.AsyncClient, url: str, query: str | None) -> httpx.Response:
    try:
        async with asyncio.timeout(_SECONDS_TO_ANSWER):
            return await http.get(httpx.URL(url).copy_add_param("query", query) if query else url)
    except TimeoutError:
        raise Abort(f"{name} did not answer within {_SECONDS_TO_ANSWER}s.") from None
    except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
        raise Abort(f"{name} did not answer ({type(error).__name__}).") from None


def _without_secrets(url: str) -> str:
    """A password may be in any part of a URL but its host and port, so an unusual path is left out too."""
    parts = urlsplit(url)
    path = parts.path if re.fullmatch(r"(/[a-z_.-]{0,20}\d?)*", parts.path) else "/…"
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{path}"
