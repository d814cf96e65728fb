"""Reads with which an agent checks whether a write took effect."""

import re
from collections.abc import Sequence

from stormproxy.history.calls import Call
from stormproxy.history.conversation import History
from stormproxy.history.words import stems_in, values_in
from stormproxy.replay.traces import items_of
from stormproxy.wire.json_values import as_text, parse

_PAGING = re.compile(r"limit|offset|count|(?:per_?)?page(?:_?size)?|max_?results", re.IGNORECASE)
_NOT_FOUND = re.compile(r"\bnot found\b|\bno such\b|\bdoes not exist\b", re.IGNORECASE)


def checks_on(write: Call, history: History, before: Call | None = None) -> list[Call]:
    """The reads that check on a write, after it and before the given call."""
    later = history.calls[write.number + 1 : before.number if before else None]
    return [call for call in later if reads_back(call, write)]


def reads_back(read: Call, write: Call) -> bool:
    """Whether a call is an answered read of the thing that a write changes."""
    if read.kind != "tool" or read.writes or read.host != write.host:
        return False
    # A tool of unknown effect is taken for a read only where it gave a list.
    if (read.failed and not _says_not_found(read)) or (read.writes is None and _items(read) is None):
        return False
    filters = {name: value for name, value in read.arguments.items() if not _PAGING.fullmatch(name)}
    if own_ids := set(filter(_is_id, {*values_in(filters), *read.label.split("/")})):
        return not own_ids.isdisjoint(_ids(write) | write.idempotency_keys)
    # A whole collection that is not found is a wrong address, and no answer.
    return not read.failed and _names_the_thing(read, write)


def finds_nothing(reads: Sequence[Call], write: Call) -> bool:
    """Whether there are such reads, and each plainly shows that the backend does not hold the write."""
    return bool(reads) and all(_finds_nothing(read, write) for read in reads)


def _finds_nothing(read: Call, write: Call) -> bool:
    if not _names_the_thing(read, write):
        return False
    if read.is_empty or _says_not_found(read) or (items := _items(read)) == []:
        return True
    ids = _ids(write)
    return bool(items and ids) and not any(each in as_text(items) for each in ids)


def _items(read: Call) -> list[object] | None:
    return items_of(parse(read.result), f"{read.label} {as_text(read.arguments)}")


def _says_not_found(read: Call) -> bool:
    is_said = (
        read.status == 404 if read.transport == "http" else read.failed and _NOT_FOUND.search(read.result)
    )
    return bool(is_said) and not read.is_disturbed and read.source != "proxy"


def _names_the_thing(read: Call, write: Call) -> bool:
    things = stems_in(f"{write.name} {write.label}") - {"post", "put", "patch"}
    return not stems_in(f"{read.name} {read.label}").isdisjoint(things)


def _ids(write: Call) -> set[str]:
    return set(filter(_is_id, (*values_in(write.arguments), *write.label.split("/")[1:])))


def _is_id(value: str) -> bool:
    return any(map(str.isdigit, value)) and value not in ("v1", "v2", "v3")
