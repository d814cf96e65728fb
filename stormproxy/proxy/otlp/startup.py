"""Connects the interceptor to the collector that `--otlp` names."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import unquote, urlsplit

from opentelemetry.util.re import parse_env_headers

from stormproxy.core.errors import UserError
from stormproxy.network.addresses import Address, is_same_place
from stormproxy.network.corporate import CorporateProxy
from stormproxy.proxy.interceptor import Interceptor
from stormproxy.proxy.otlp.collector import Collector, silence_sdk
from stormproxy.proxy.otlp.spans import Spans
from stormproxy.redaction.redactor import Redactor

_HEADER_VARIABLES = ("OTEL_EXPORTER_OTLP_HEADERS", "OTEL_EXPORTER_OTLP_TRACES_HEADERS")


def start_exporting(
    url: str,
    interceptor: Interceptor,
    *,
    replica: str,
    with_bodies: bool,
    own: Iterable[Address],
    corporate: CorporateProxy,
    roots: Path,
) -> Collector:
    """The caller shuts the collector down, after the interceptor has closed."""
    scheme, address = Address.of_url(url)
    if any(is_same_place(address, listener) for listener in own):
        raise UserError(f"--otlp: {address} is stormproxy's own port. Name the collector's address.")
    silence_sdk()
    _learn_secrets(url, interceptor.redactor)

    def lost(count: int, why: str) -> None:
        interceptor.metrics.span_drops.inc(count)
        interceptor.event_log.notice(f"spans for the collector at {address} were lost: {why}")

    try:
        collector = Collector(url, corporate.hop_for(scheme, address), roots, lost)
        with _sdk_enabled():
            interceptor.accounting.export = Spans(collector, replica, with_bodies=with_bodies).add
    except (ValueError, RuntimeError) as error:
        why = interceptor.redactor.text(str(error)).rstrip(".")
        raise UserError(f"--otlp: {why}. Correct the OTEL_* variables.") from None
    return collector


def _learn_secrets(url: str, redactor: Redactor) -> None:
    redactor.learn(unquote(urlsplit(url).password or ""), for_good=True)
    for name in _HEADER_VARIABLES:
        pairs = [pair for pair in os.environ.get(name, "").split(",") if pair.strip()]
        if not all(parse_env_headers(pair, liberal=True) for pair in pairs):
            raise UserError(f"{name} is malformed. Write it as name=value,name=value, with %20 for a space.")
        redactor.headers(parse_env_headers(",".join(pairs), liberal=True).items())


@contextmanager
def _sdk_enabled() -> Iterator[None]:
    """OTEL_SDK_DISABLED may be meant for an agent that shares our environment, while --otlp is meant for us."""
    disabled = os.environ.pop("OTEL_SDK_DISABLED", None)
    try:
        yield
    finally:
        os.environ.update({} if disabled is None else {"OTEL_SDK_DISABLED": disabled})
