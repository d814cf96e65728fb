"""Sends spans to a collector from the SDK's own thread, so that one that is slow or down disturbs no traffic."""

import logging
import os
import threading
from collections.abc import Callable, Sequence
from http.client import responses
from pathlib import Path
from typing import Any

import requests
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import ReadableSpan, SpanProcessor
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter, SpanExportResult

from stormproxy.network.corporate import Hop

_MOST_WAITING = 2048
_SECONDS_TO_FLUSH = 2
_CHECK_THE_ADDRESS = "--otlp takes the address of an OTLP/HTTP receiver, whose port is usually 4318."

type Loss = Callable[[int, str], None]
"""Is told how many spans were lost, and why. It may be called on any thread."""


class _Session(requests.Session):
    """Ignores the proxy variables, which may point at us. It keeps why a request failed, which the SDK only logs."""

    def __init__(self, hop: Hop | None) -> None:
        super().__init__()
        self.trust_env = False
        self.proxies = {"all": hop.url} if hop else {}
        self.problem: str | None = None

    def send(self, *arguments: Any, **options: Any) -> requests.Response:
        # An error's own text is never quoted, because it may hold the URL or a header.
        try:
            response = super().send(*arguments, **options)
        except requests.exceptions.SSLError:
            self.problem = "TLS failed. If its authority is your own, name it with --upstream-ca."
            raise
        except requests.RequestException:
            self.problem = f"it does not answer. {_CHECK_THE_ADDRESS}"
            raise
        status = response.status_code
        cure = "Give its key in OTEL_EXPORTER_OTLP_HEADERS." if status in (401, 403) else _CHECK_THE_ADDRESS
        self.problem = None if status < 300 else f"it answered {status} {responses.get(status, '')}. {cure}"
        return response


class _Exporter(SpanExporter):
    def __init__(
        self, url: str, hop: Hop | None, roots: Path, finished: Callable[[int, str | None], None]
    ) -> None:
        self._session = _Session(hop)
        self._finished = finished
        names = ("OTEL_EXPORTER_OTLP_TRACES_CERTIFICATE", "OTEL_EXPORTER_OTLP_CERTIFICATE")
        certificates = next(filter(None, map(os.environ.get, names)), str(roots))
        self._inner = OTLPSpanExporter(url, certificate_file=certificates, session=self._session)

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        result = SpanExportResult.FAILURE
        self._session.problem = "the request could not be made. Check the OTEL_EXPORTER_OTLP_* variables."
        try:
            result = self._inner.export(spans)
        finally:
            self._finished(len(spans), self._session.problem)
        return result

    def shutdown(self) -> None:
        self._inner.shutdown()


class Collector(SpanProcessor):
    """The SDK's batching, with a count of what is lost and a limit on the wait at exit."""

    def __init__(self, url: str, hop: Hop | None, roots: Path, lost: Loss) -> None:
        self._lost = lost
        self._lock = threading.Lock()
        self._waiting = 0
        self._is_closed = False
        self._batches = BatchSpanProcessor(
            _Exporter(url, hop, roots, self._finished),
            max_queue_size=_MOST_WAITING,
            schedule_delay_millis=None if "OTEL_BSP_SCHEDULE_DELAY" in os.environ else 1000,
        )

    def on_end(self, span: ReadableSpan) -> None:
        with self._lock:
            has_room = self._waiting < _MOST_WAITING
            self._waiting += has_room
        if has_room:
            self._batches.on_end(span)
        else:
            self._lost(1, "it is too slow for this traffic.")

    def shutdown(self) -> None:
        flush = threading.Thread(target=self._batches.shutdown, daemon=True)
        flush.start()
        flush.join(_SECONDS_TO_FLUSH)
        with self._lock:
            self._is_closed = True
            if self._waiting:
                self._lost(self._waiting, "it had not taken the last ones when the proxy stopped.")

    def _finished(self, count: int, problem: str | None) -> None:
        with self._lock:
            self._waiting -= count
            if problem and not self._is_closed:
                self._lost(count, problem)


def silence_sdk() -> None:
    """The SDK's messages would break a JSON log, and one of them quotes a malformed header, key and all."""
    logger = logging.getLogger("opentelemetry")
    logger.addHandler(logging.NullHandler())
    logger.propagate = False
