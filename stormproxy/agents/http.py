"""An agent behind a URL."""

import asyncio
import os
import ssl
from collections.abc import Mapping
from contextlib import suppress

import httpx

from stormproxy.agents.base import Agent, Answer, Question, crash, has_traceback
from stormproxy.agents.forks import Launch
from stormproxy.agents.http_answers import read_answer
from stormproxy.agents.http_requests import MissingField, request_for
from stormproxy.agents.process import Process
from stormproxy.agents.server import start_server
from stormproxy.network.addresses import Address
from stormproxy.network.corporate import CorporateProxy
from stormproxy.suites.agents import HttpSpec

# A server writes an error to its log a moment after it has answered, or hung up.
_LOG_LAG = 0.1


def direct_client(url: str, roots: str) -> httpx.AsyncClient:
    """A client that goes through a corporate proxy if it must, and never through a stormproxy."""
    scheme, destination = Address.of_url(url.replace("{port}", "1"))
    hop = CorporateProxy(os.environ).hop_for(scheme, destination)
    needs_tls = scheme == "https" or (hop and hop.tls)
    return httpx.AsyncClient(
        trust_env=False,
        proxy=hop.url if hop else None,
        # Root certificates are loaded only for TLS, because that takes longer than a quick agent's whole trial.
        verify=ssl.create_default_context(cafile=roots)
        if needs_tls
        else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
        timeout=None,
        # Connections are not reused, because a server that closed an idle one would seem to have crashed.
        limits=httpx.Limits(max_keepalive_connections=0),
    )


class HttpAgent(Agent):
    def __init__(self, spec: HttpSpec, environment: Mapping[str, str]) -> None:
        self._spec = spec
        self._environment = environment
        self._client = direct_client(spec.endpoint, environment["SSL_CERT_FILE"])
        self._server: Process | None = None
        self.port = ""

    @property
    def launch(self) -> Launch | None:
        spec = self._spec
        return Launch(spec.start, spec.cwd, {**self._environment, **spec.env}) if spec.start else None

    async def prepare(self) -> None:
        if self._server and not self._server.is_running:
            await self._stop_server()
        if self._spec.start and self._server is None:
            self._server, self.port = await start_server(self._spec, self._environment, self.forks)
        if self._server:
            self._server.forget_log()

    async def ask(self, question: Question) -> Answer:
        endpoint = self._spec.endpoint.replace("{port}", self.port)
        try:
            response = await self._client.send(request_for(self._spec, endpoint, question))
        except asyncio.CancelledError:
            await self._stop_server()
            raise
        except MissingField as name:
            return Answer(
                "not_run", error=f"The prompt has no line that fills {{{name}}} in the request_template."
            )
        except (httpx.InvalidURL, httpx.LocalProtocolError, UnicodeError) as error:
            return Answer(
                "not_run", error=f"The prompt cannot be sent as the suite asks: {type(error).__name__}."
            )
        except (httpx.ConnectError, httpx.ProxyError) as error:
            cure = "" if self._server else " Start it, or give the suite's agent a 'start' command."
            return Answer("not_run", error=f"Cannot reach the agent at {endpoint}: {error}.{cure}")
        except httpx.HTTPError as error:
            return await self._with_log(crash("the connection broke", str(error)))
        answer = read_answer(self._spec, response)
        return await self._with_log(answer) if answer.ended == "crashed" else answer

    @property
    def is_warm(self) -> bool:
        return self._server is not None or not self._spec.start

    @property
    def process(self) -> Process | None:
        return self._server

    async def stop(self) -> None:
        await self._stop_server(politely=True)

    async def close(self) -> None:
        await self.stop()
        await self._client.aclose()

    async def _with_log(self, answer: Answer) -> Answer:
        """Add the server's log to a crash, because its traceback says more than its error page."""
        if self._server is None:
            return answer
        if not has_traceback(self._server.log()):
            with suppress(TimeoutError):
                await asyncio.wait_for(self._server.wait(), _LOG_LAG)
        log = self._server.log()
        if not self._server.is_running:
            return crash(f"the server ended, {self._server.ending}", log)
        return (
            crash((answer.error or "").partition(":")[0].partition(",")[0], log)
            if has_traceback(log)
            else answer
        )

    async def _stop_server(self, *, politely: bool = False) -> None:
        server, self._server = self._server, None
        if server:
            await server.close(politely=politely)
