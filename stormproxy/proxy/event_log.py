"""What the proxy tells its user while it runs: readable lines, or JSON."""

import shlex
import time
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any, TextIO

from stormproxy.config.durations import format_duration
from stormproxy.core.text import plural, printable
from stormproxy.network.environment import BYPASS_ADVICE
from stormproxy.rules.counting import RuleStats
from stormproxy.session.records import ExchangeRecord
from stormproxy.session.tracing import trace_id_of

_MOST_HOSTS = 50
_MOST_NOTICES = 1000


class EventLog:
    """Each event carries `lines` for people, and fields for programs."""

    def __init__(self, stream: TextIO | None, *, as_json: bool = False) -> None:
        self._stream = stream
        self._json_log = _json_log(stream) if stream and as_json else None
        self._noticed: set[str] = set()
        self.exchanges = 0
        self.lost = 0
        self._misses = 0
        self.faults: Counter[str] = Counter()
        self._hosts: Counter[str] = Counter()

    def say(self, event: str, lines: list[str], level: str = "info", **fields: Any) -> None:
        # A closed pipe must not stop the traffic.
        with suppress(OSError):
            if self._json_log:
                getattr(self._json_log, level)(event, **fields)
            elif self._stream:
                self._stream.write("".join([f"{printable(line)}\n" for line in lines]))
                self._stream.flush()

    def notice(self, message: str) -> None:
        """Warn of something that the user should fix. Each message is shown only once."""
        if message not in self._noticed and len(self._noticed) < _MOST_NOTICES:
            self._noticed.add(message)
            self.warn(message)

    def warn(self, message: str) -> None:
        self.say("warning", [f"{time.strftime('%H:%M:%S')} warning: {message}"], "warning", message=message)

    def session_file(self, change: str, path: Path) -> None:
        self.say(
            "session",
            [f"{time.strftime('%H:%M:%S')} session {change}: {path}"],
            change=change,
            session=str(path),
        )

    def exchange(self, record: ExchangeRecord) -> None:
        self.exchanges += 1
        self._misses += record.source == "proxy"
        if record.faults:
            self.faults.update(fault.fault for fault in record.faults)
            host = record.request.host
            self._hosts[host if host in self._hosts or len(self._hosts) < _MOST_HOSTS else "others"] += 1
        if self._json_log:
            self._log_fields(record)
        elif self._stream:
            self.say("exchange", [_line_about(record)])

    def count_unrecorded(self, faults: Iterable[str]) -> None:
        """An exchange that was never redacted cannot be logged, but it is still in the summary."""
        self.exchanges += 1
        self.faults.update(faults)

    def _log_fields(self, record: ExchangeRecord) -> None:
        self.say(
            "exchange",
            [],
            id=record.id,
            trial=record.trial,
            trace_id=trace_id_of(record),
            backend=record.backend,
            dialect=record.dialect,
            method=record.request.method,
            url=record.request.url.partition("?")[0],
            status=record.response.status,
            end=record.response.end,
            ms=record.response.end_ms,
            source=record.source,
            faults=[
                {"fault": fault.fault, "rule": fault.rule, "effect": fault.effect} for fault in record.faults
            ],
            skipped=[fault.as_json() for fault in record.skipped],
            error=record.proxy_error or record.backend_error,
        )

    def summary(self, rule_stats: Iterable[RuleStats], session: str | None) -> None:
        idle = [stats for stats in rule_stats if not stats.delivered]
        lines = [
            "",
            f"{plural(self.exchanges, 'exchange')}, {plural(self.faults.total(), 'fault')} delivered.",
        ]
        if self.faults:
            lines.append(
                "  Faults: " + ", ".join(f"{name} {count}" for name, count in self.faults.most_common())
            )
            lines.append(
                "  Hosts faulted: " + ", ".join(f"{name} ({n})" for name, n in self._hosts.most_common())
            )
        lines += [f"  {stats.shortfall()}" for stats in idle]
        if self._misses:
            lines.append(f"  {plural(self._misses, 'request')} had no recording to replay.")
        if self.lost:
            lines.append(f"  {plural(self.lost, 'record')} could not be kept. The warnings above say why.")
        if not self.exchanges:
            lines.append("  No traffic reached the proxy, so nothing was tested. " + BYPASS_ADVICE)
        if session:
            lines.append(f"  Session: {session}")
        if session and self.exchanges:
            lines.append(f"  To see it in a browser: stormproxy ui {shlex.quote(session)}")
        self.say(
            "summary",
            lines,
            exchanges=self.exchanges,
            replay_misses=self._misses,
            recording_drops=self.lost,
            faults=dict(self.faults),
            hosts_faulted=dict(self._hosts),
            rules_undelivered=[asdict(stats) for stats in idle],
            session=session,
        )


def _line_about(record: ExchangeRecord) -> str:
    url = record.request.url.partition("?")[0] + (f" ({record.label})" if record.rpc else "")
    notes = [f"[{fault.fault}: {fault.effect}]" for fault in record.faults]
    notes += [f"({fault.fault} {fault.reason})" for fault in record.skipped]
    notes += ["(replayed)"] if record.source == "recording" else []
    if error := record.proxy_error or record.backend_error:
        notes.append(f"— {error}")
    if trace_id := trace_id_of(record):
        notes.append(f"trace_id={trace_id}")
    took = format_duration(round(record.response.end_ms) / 1000)
    start = f"{time.strftime('%H:%M:%S')} #{record.id} {record.backend:<4} {record.request.method} {url}"
    return " ".join([start, "→", record.result, "in", took, *notes])


def _json_log(stream: TextIO) -> Any:
    # structlog is imported only here, because importing it would add a tenth to the proxy's start-up time.
    from structlog import PrintLogger, processors, wrap_logger

    stamp = processors.TimeStamper(fmt="iso", key="time")
    return wrap_logger(
        PrintLogger(stream), [processors.add_log_level, stamp, processors.JSONRenderer()]
    ).bind()
