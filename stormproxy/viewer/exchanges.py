"""The list of a recording's exchanges. It is searched here, because it may be too long to send."""

from collections.abc import Mapping

from stormproxy.core.errors import UserError
from stormproxy.session.files import read_exchanges
from stormproxy.viewer.calls import exchange_detail
from stormproxy.viewer.snapshot import ExchangeRow, Snapshot
from stormproxy.wire.json_values import Object

_MOST_ROWS = 5000


def list_exchanges(snapshot: Snapshot, query: Mapping[str, str]) -> Object:
    """Those that have every word of `q`, and that failed or met a fault if `only` says so. The newest come first."""
    words, only, most = query.get("q", "").lower().split(), query.get("only"), query.get("most", "")
    found = [
        row
        for row in reversed(snapshot.exchanges)
        if (not only or (row.faults if only == "faults" else row.failed))
        and (
            not words or all(map(f"#{row.id} {row.label} {row.got} {row.faults}".lower().__contains__, words))
        )
    ]
    shown = found[: min(int(most[:9]) if most.isdecimal() else 100, _MOST_ROWS)]
    return {"count": len(found), "rows": [_row(each, snapshot) for each in shown]}


def find_exchange(snapshot: Snapshot, key: str, longest: int) -> Object:
    rows = (each for each in snapshot.exchanges if key.startswith(f"{each.id}-") and _key_of(each) == key)
    if (row := next(rows, None)) is None:
        raise UserError("That call is not among those that have been read. Choose one from the list.")
    (exchange,) = read_exchanges([row.place])
    return exchange_detail(exchange, longest) | {"conversation": snapshot.conversation_at.get(row.place)}


def _key_of(row: ExchangeRow) -> str:
    """Two proxies may give out the same id, so the time is part of it."""
    return f"{row.id}-{''.join(filter(str.isdecimal, row.time))}"


def _row(row: ExchangeRow, snapshot: Snapshot) -> Object:
    fields = row._asdict() | {"key": _key_of(row), "conversation": snapshot.conversation_at.get(row.place)}
    del fields["place"]
    return fields
