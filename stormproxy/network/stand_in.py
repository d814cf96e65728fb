"""Finds the proxy for `stormproxy mcp`, and runs the relay."""

import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

import psutil

from stormproxy.core.errors import reason
from stormproxy.network.addresses import DEFAULT_LISTEN, Address
from stormproxy.network.environment import INHERITED, with_credentials
from stormproxy.probe import relay, settings
from stormproxy.probe.channel import Channel
from stormproxy.probe.server_names import as_host, name_of
from stormproxy.wire.json_values import parse, text_at

_SECONDS_TO_GREET = 3


def stand_in(command: list[str], name: str | None, listen: Address | None, login: str | None) -> NoReturn:
    if relay.RELAYED in os.environ:
        relay.step_aside(command)
    found = (each for each in _environments() if _proxy_in(each))
    variables = {} if listen else next(found, {})
    url = _proxy_in(variables) or with_credentials((listen or DEFAULT_LISTEN).url, login)
    settings.use(variables)
    given = settings.current()
    name = as_host(name) if name else name_of(command, given["folder"] if given else str(Path.cwd()))
    hello = {"kind": "stdio", "name": name, "proxy": url, "roots": variables.get("SSL_CERT_FILE")}
    try:
        channel = Channel(url, hello, _SECONDS_TO_GREET)
    except OSError as error:
        result = "does not run" if settings.is_held() else "runs untouched"
        settings.report(
            f"No proxy answers at {url.rpartition('@')[2]} ({reason(error)}), so {name} {result}."
        )
        sys.exit(1) if settings.is_held() else relay.step_aside(command)
    relay.Relay(command, channel).run()


def _environments() -> Iterator[Mapping[str, str]]:
    """Ours, and then each ancestor's, because MCP clients pass almost no variables on to a server."""
    yield os.environ
    for ancestor in psutil.Process().parents():
        with suppress(psutil.Error):
            yield ancestor.environ()


def _proxy_in(variables: Mapping[str, str]) -> str:
    """The proxy that stormproxy named, or one on this machine that the user named. Any other is not ours."""
    if ours := text_at(parse(variables.get(INHERITED, "")), "stormproxy"):
        return ours
    for url in (
        variables.get(name, "") for name in ("https_proxy", "HTTPS_PROXY", "http_proxy", "HTTP_PROXY")
    ):
        with suppress(ValueError):
            if url.startswith("http://") and Address.of_url(url)[1].is_private:
                return url
    return ""
