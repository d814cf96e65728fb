"""Prometheus metrics. No label takes its value from traffic, so none can grow without bound."""

import itertools
from collections.abc import Iterable
from functools import partial
from typing import get_args

from prometheus_client import (
    CONTENT_TYPE_LATEST,
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    disable_created_metrics,
    generate_latest,
)

from stormproxy.dialects import BACKENDS
from stormproxy.dialects.reply import FINISHES
from stormproxy.faults import Firing
from stormproxy.history.endings import Ending, Result, Source
from stormproxy.rules.counting import RuleStats
from stormproxy.rules.profile import Profile
from stormproxy.session.records import ExchangeRecord
from stormproxy.wire.messages import Response

_MOST_RULES = 200
_SECONDS = (0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120)


class Metrics:
    def __init__(self) -> None:
        registry = self._registry = CollectorRegistry()
        disable_created_metrics()  # type: ignore[no-untyped-call]
        ProcessCollector(registry=registry)
        counter = partial(Counter, registry=registry)
        gauge = partial(Gauge, registry=registry)
        histogram = partial(Histogram, registry=registry, buckets=_SECONDS)
        self._rules: set[str] = set()
        self._requests = counter(
            "stormproxy_requests",
            "Finished exchanges, by the class of status that the agent got.",
            ["backend", "dialect", "status"],
        )
        self._exchanges = counter(
            "stormproxy_exchanges",
            "Finished exchanges, by how they ended for the agent and who caused that.",
            ["backend", "result", "source"],
        )
        # Each series is created at zero, because Prometheus sees no increase in one that starts higher.
        for labels in itertools.product(BACKENDS, get_args(Result.__value__), get_args(Source.__value__)):
            self._exchanges.labels(*labels)
        self._faults = counter(
            "stormproxy_faults", "Faults that reached the agent.", ["fault", "rule", "backend"]
        )
        self._delay = counter(
            "stormproxy_injected_delay_seconds",
            "Time that agents spent waiting on timing faults.",
            ["fault", "backend"],
        )
        self._upstream = histogram(
            "stormproxy_upstream_latency_seconds",
            "Time from calling a backend to the head of its response, without injected delay.",
            ["backend"],
        )
        self._tokens = counter(
            "stormproxy_tokens", "Tokens, as backends counted them.", ["dialect", "direction"]
        )
        self._finishes = counter(
            "stormproxy_finish_reasons",
            "Model replies, by the finish reason that the agent got.",
            ["dialect", "reason"],
        )
        self._tool_calls = counter(
            "stormproxy_tool_calls", "Tool calls that models gave to agents.", ["dialect"]
        )
        self._tool_results = counter(
            "stormproxy_tool_results", "New tool results that agents sent to models.", ["dialect"]
        )
        self._first_token = histogram(
            "stormproxy_time_to_first_token_seconds",
            "Time that an agent waited for a stream's first text or tool call, with injected delay.",
            ["dialect"],
        )
        self._retries = counter(
            "stormproxy_retries",
            "Requests that repeated a failed one, by how they ended.",
            ["backend", "result"],
        )
        self._profiles = gauge("stormproxy_profile_active", "1 for each profile in force.", ["profile"])
        self._selective = gauge(
            "stormproxy_profile_selective",
            "1 for each profile in force that touches only marked requests, and so may rightly be idle.",
            ["profile"],
        )
        self._replay_misses = counter("stormproxy_replay_misses", "Requests that had no recording.")
        self.recording_drops = counter(
            "stormproxy_recording_drops", "Records that are missing from the session."
        )
        self.recorder_restarts = counter(
            "stormproxy_recorder_restarts", "Times that the recorder's process died."
        )
        self.span_drops = counter("stormproxy_span_drops", "Spans that did not reach the OTLP collector.")
        self.reload_errors = gauge(
            "stormproxy_profile_reload_errors", "Profile files whose latest edit was refused."
        )
        self.open_exchanges = gauge("stormproxy_open_exchanges", "Requests not yet finished.")
        self.open_streams = gauge("stormproxy_open_streams", "Streamed responses under way.")
        self.refused_connections = counter(
            "stormproxy_refused_connections",
            "Connections, from agents or to backends, that were refused at the limit on open files.",
        )
        self.errors = counter("stormproxy_errors", "Failures of stormproxy's own.")

    def count_exchange(
        self, record: ExchangeRecord, ending: Ending, upstream_seconds: float | None, tool_results: int
    ) -> None:
        self._exchanges.labels(record.backend, ending.result, ending.source).inc()
        status = record.response.status
        status_class = f"{status // 100}xx" if status and 100 <= status < 600 else "none"
        self._requests.labels(record.backend, record.dialect, status_class).inc()
        if record.source == "proxy":
            self._replay_misses.inc()
        if record.response.first_token_ms is not None:
            self._first_token.labels(record.dialect).observe(record.response.first_token_ms / 1000)
        if upstream_seconds is not None:
            self._upstream.labels(record.backend).observe(upstream_seconds)
        if tool_results:
            self._tool_results.labels(record.dialect).inc(tool_results)
        if (given := record.response.reply) and given.finish:
            self._finishes.labels(record.dialect, given.finish if given.finish in FINISHES else "other").inc()
        if given and given.tool_calls:
            self._tool_calls.labels(record.dialect).inc(len(given.tool_calls))
        if (
            record.source == "backend"
            and record.tokens
            and (real := (record.upstream or record.response).reply)
        ):
            self._tokens.labels(record.dialect, "input").inc(real.input_tokens or 0)
            self._tokens.labels(record.dialect, "output").inc(real.output_tokens or 0)

    def count_fault(self, fault: str, rule: str, backend: str, amount: int = 1) -> None:
        # The number of rule labels is capped, because runs can keep bringing new rules to a long-lived proxy.
        if len(self._rules) < _MOST_RULES:
            self._rules.add(rule)
        self._faults.labels(fault, rule if rule in self._rules else "other", backend).inc(amount)

    def count_retry(self, backend: str, *, failed: bool) -> None:
        self._retries.labels(backend, "failed" if failed else "succeeded").inc()

    def show_profiles(self, profiles: Iterable[Profile], rules: Iterable[RuleStats]) -> None:
        self._profiles.clear()
        self._selective.clear()
        for profile in profiles:
            self._profiles.labels(profile.name).set(1)
            self._selective.labels(profile.name).set(profile.is_selective)
        # These series start at zero too.
        for rule in rules:
            for backend in ("llm", "tool"):
                self.count_fault(rule.fault, rule.rule, backend, 0)

    def count_delay(self, shot: Firing, seconds: float) -> None:
        self._delay.labels(shot.fault.name, shot.call.backend).inc(seconds)

    def page(self) -> Response:
        return Response(200, (("content-type", CONTENT_TYPE_LATEST),), generate_latest(self._registry))
