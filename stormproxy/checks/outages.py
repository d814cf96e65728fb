"""What a backend did wrong by itself, for which neither a fault nor a prompt is to blame."""

from stormproxy.checks.history import History
from stormproxy.core.text import excerpt
from stormproxy.session.records import ExchangeRecord

BACKEND_DOWN = "with a backend down"
_STATUSES = (429, 502, 503, 504, 529)


def outages(history: History) -> list[ExchangeRecord]:
    return [
        each
        for each in history.exchanges
        if each.backend != "telemetry"
        and (
            each.backend_error
            or (each.source == "backend" and (each.upstream or each.response).status in _STATUSES)
        )
    ]


def describe_outage(exchange: ExchangeRecord) -> str:
    how = exchange.backend_error or f"status {(exchange.upstream or exchange.response).status}"
    return (
        f"The backend itself failed on {exchange.request.method} {excerpt(exchange.request.url, 80)}: {how}."
    )


def new_outage(history: History, baseline: History) -> str | None:
    usual = {each.label for each in outages(baseline)}
    return next((describe_outage(each) for each in outages(history) if each.label not in usual), None)
