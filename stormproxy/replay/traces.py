"""Recognises what a write created in the reply to a read, so that the reply can be given as it was before."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from stormproxy.dialects import ApiCall
from stormproxy.session.records import ExchangeRecord
from stormproxy.wire.json_values import Object, as_text, object_at, parse

_ID_KEY = re.compile(r"(?:^|_)id$|Id$|ID$")
_WORD = re.compile(r"[A-Z]?[a-z]+")
_MAKING = frozenset({"add", "create", "issue", "make", "new", "place", "post", "send", "submit"})
_COUNT = re.compile(r"(?:total_?)?(?:count|results|items)|total(?:_?size)?|size|length", re.IGNORECASE)
_PAGING = re.compile(
    r"object|kind|url|ok|success|limit|offset|has_?more|(?:next|prev|per|total)?\w*(?:pages?|cursor|token)\w*|next",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Trace:
    """The marks by which the thing that one write made can be known."""

    thing: str
    """The start of the word for it, from the write's path or name. Empty if the write changes an existing thing."""
    id_key: str
    id: str
    """The id that the write's reply gave it, if any."""
    arguments: tuple[tuple[str, str], ...]

    @classmethod
    def of(cls, write: ExchangeRecord) -> Self:
        request, response = write.request, write.upstream or write.response
        body = parse(request.content)
        arguments = object_at(body, "params", "arguments") if write.rpc else object_at(body)
        reply = object_at(parse(response.reply.text if response.reply else response.content))
        sent = {*map(as_text, arguments.values()), *request.path.split("/")}
        ids = {key: as_text(value) for key, value in _scalars(reply).items() if _ID_KEY.search(key)}
        if write.rpc or not write.is_http:
            words = [word for word in _words(write.tool or "") if word not in _MAKING][:1]
        else:
            words = _words(request.path)[-1:] if request.method == "POST" else []
        thing = "".join(words).removesuffix("s")[:6]
        own = (key for key in ids if key.lower() == "id" or (thing and key.lower().startswith(thing)))
        key = next((key for key in own if ids[key] not in sent), "")
        values = tuple((name, as_text(value)) for name, value in _scalars(arguments).items())
        return cls(thing, key, ids.get(key, ""), values)

    def is_about(self, read: ApiCall) -> bool:
        name = (read.tool or "") if read.rpc or not read.dialect.is_http else read.request.path
        return bool(self.thing) and any(word.startswith(self.thing) for word in _words(name))

    def marks(self, item: Any, read: ApiCall) -> bool:
        """Whether an item of the read's reply is the thing itself, and does not only refer to it."""
        fields = {key: as_text(value) for key, value in _scalars(object_at(item)).items()}
        if self.id and not self.id.isdecimal() and fields.get("id") == self.id:
            return True
        if not self.is_about(read):
            return False
        if self.id and (own_id := fields.get(self.id_key) or fields.get("id")):
            return own_id == self.id
        shared = [fields[name] == value for name, value in self.arguments if name in fields]
        return bool(shared) and all(shared)


def items_of(value: Any, echoes: str = "") -> list[Any] | None:
    """The list in a reply that holds nothing else, apart from counts, paging and values found in `echoes`."""
    if not isinstance(value, dict):
        return value if isinstance(value, list) else None
    lists = [item for item in value.values() if isinstance(item, list)]
    is_envelope = all(
        isinstance(item, list | None)
        or _COUNT.fullmatch(key)
        or _PAGING.fullmatch(key)
        or as_text(item) in echoes
        for key, item in value.items()
    )
    return lists[0] if len(lists) == 1 and is_envelope else None


def remove_items(value: Any, traces: Sequence[Trace], read: ApiCall) -> bool:
    """Take the writes' items out of a list, in place. A reply that says more than its list is left alone."""
    items = items_of(value, f"{read.request.target} {as_text(read.body or '')}") or []
    kept = [item for item in items if not any(trace.marks(item, read) for trace in traces)]
    if not (gone := len(items) - len(kept)):
        return False
    for key, count in object_at(value).items():
        if _COUNT.fullmatch(key) and type(count) is int:
            value[key] = count - gone if count >= gone else count
    items[:] = kept
    return True


def _scalars(fields: Object) -> Object:
    return {key: value for key, value in fields.items() if not isinstance(value, dict | list | None)}


def _words(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name)]
