"""Just enough of each exchange to sort a recording into conversations, so that a large one fits in memory."""

import functools
import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple
from urllib.parse import unquote

from stormproxy.dialects.transcripts import Message, earlier_reply_id, stored_conversation_id, transcript
from stormproxy.history.exchanges import is_call, is_sdk_retry, text_of
from stormproxy.history.results import reports_failure
from stormproxy.history.values import Values, ids_in, ids_in_result, values_of
from stormproxy.history.words import READING_VERBS, stem, stems_in
from stormproxy.redaction.markers import without_labels
from stormproxy.replay.edits import is_model_call
from stormproxy.replay.shapes import shape_of
from stormproxy.session.files import Place
from stormproxy.session.records import ExchangeRecord, ReplyRecord, ToolResultRecord
from stormproxy.wire.json_values import object_at, object_in, parse

_REPLY_ID = re.compile(r'"id": ?"([^"]+)"')
_TELLING_LENGTH = 40
_VAGUE_WORDS = {stem(word) for word in (*READING_VERBS, "create", "post")}


@dataclass(eq=False, slots=True, kw_only=True)
class Outline:
    """An exchange that is no call, such as a handshake, has only this much. Times are seconds since 1970."""

    place: Place
    id: int
    parent: int | None
    start: float
    end: float
    failed: bool
    process: Hashable = None
    """Equal for the exchanges of one proxy, among which ids are unique."""
    key: Hashable = None
    """Its trial, its trace, or the value of the header that conversations are grouped by."""


class ReplyKeys(NamedTuple):
    """Hashes by which a model's reply is known again in a later request."""

    exact: tuple[int, ...]
    """Of the reply together with all the messages before it."""
    loose: tuple[int, ...]
    """Of less, since agents trim their history, drop its tool messages and reword replies."""
    bare: tuple[int, ...]
    """Of the reply alone."""


@dataclass(eq=False, slots=True)
class RequestOutline:
    """A model's request for a tool."""

    name: str
    id: str
    values: Values


@dataclass(eq=False, slots=True, kw_only=True)
class ModelOutline(Outline):
    replied: float
    """When its reply began, after which the agent may act on it."""
    digest: int | None
    """Equal for two requests with the same messages. None if those were not recorded."""
    is_opening: bool
    """No reply of the model's to this user comes before it."""
    is_personal: bool
    """The user's last message holds an id, so another user is unlikely to have sent the same."""
    is_sdk_retry: bool
    follows: ReplyKeys
    """For the reply that it carries on from."""
    offers: ReplyKeys
    """For its own reply."""
    requests: tuple[RequestOutline, ...]
    results: dict[str, frozenset[str]] = field(default_factory=dict)
    """The ids in each result that it feeds back, by the id of the model's request."""


@dataclass(eq=False, slots=True, kw_only=True)
class ToolOutline(Outline):
    tool: str | None
    label: str
    words: frozenset[str]
    """The stems of the words in its name and path."""
    values: Values
    result_ids: frozenset[str]
    identity: int
    may_write: bool
    was_refused: bool = False
    """Its status shows that the backend did not act on it."""

    @property
    def is_lost(self) -> bool:
        """It stands for a damaged line of a session."""
        return not self.place.line


def outline_of(exchange: ExchangeRecord, place: Place) -> Outline:
    start, given = seconds_of(exchange.time), exchange.response
    common: dict[str, Any] = {
        "place": place,
        "id": exchange.id,
        "parent": exchange.parent,
        "start": start,
        "end": start + given.end_ms / 1000,
        "failed": not given.succeeded or exchange.spoiled or bool(given.reply and given.reply.error),
    }
    if not is_call(exchange):
        return Outline(**common)
    return _model_outline(exchange, common) if is_model_call(exchange) else _tool_outline(exchange, common)


def seconds_of(time: str) -> float:
    try:
        return datetime.fromisoformat(time).timestamp()
    except ValueError:
        return 0


@functools.lru_cache(maxsize=4096)
def telling_words(name: str) -> frozenset[str]:
    return frozenset(stems_in(name) - _VAGUE_WORDS)


def _tool_outline(exchange: ExchangeRecord, common: dict[str, Any]) -> ToolOutline:
    shape, result = shape_of(exchange.request), text_of(exchange.response)
    segments = list(map(unquote, shape["path"].split("/"))) if exchange.is_http and not exchange.rpc else []
    body = object_at(shape, "body", "params", "arguments") if exchange.rpc else shape["body"]
    values = values_of([shape["query"], body], segments)
    route = [each for each in segments if not any(map(str.isdigit, each))]
    common["failed"] |= reports_failure(result[:5000])
    return ToolOutline(
        **common,
        tool=exchange.tool,
        label=exchange.label[:200],
        words=telling_words(" ".join([exchange.tool or "", *route])),
        values=values,
        result_ids=ids_in_result(result) - values.ids,
        identity=hash((exchange.request.method, shape["host"], exchange.tool, values.every)),
        may_write=exchange.writes is not False and exchange.request.method not in ("GET", "HEAD", "OPTIONS"),
        was_refused=(status := (exchange.upstream or exchange.response).status or 0) == 503
        or 400 <= status < 500,
    )


def _model_outline(exchange: ExchangeRecord, common: dict[str, Any]) -> ModelOutline:
    body, given = parse(exchange.request.content), exchange.response
    messages, reply, results = transcript(body), given.reply or ReplyRecord(), exchange.tool_results or ()
    earlier = earlier_reply_id(body) or stored_conversation_id(body)
    # The model's last turn may be several messages, such as its reasoning and then its calls.
    end = max((at + 1 for at, each in enumerate(messages) if each.role == "model"), default=0)
    begin = max((at + 1 for at, each in enumerate(messages[:end]) if each.role != "model"), default=0)
    # With no reply among them, the request can only carry on from one that failed, by adding a message to it.
    before = messages[:begin] if end else messages[:-1]
    words = "".join(each.words for each in messages[begin:end])
    echoes = [each for result in results[:1] for each in _marks(result.id, result.name)] or _marks(text=words)
    marks = [each for call in reply.tool_calls for each in _marks(call.id, call.name)] + _marks(
        text=reply.text
    )
    own_id = _REPLY_ID.search(given.body or "") if "input" in object_at(body) else None
    digest = hash((earlier, _digest(messages))) if messages else None
    return ModelOutline(
        **common,
        replied=common["start"] + (given.first_token_ms or given.head_ms or given.end_ms) / 1000,
        digest=digest,
        is_opening=not (begin or results or earlier_reply_id(body)),
        is_personal=bool(ids_in(_last_words_of_the_user(messages))),
        is_sdk_retry=is_sdk_retry(exchange),
        follows=_keys(before, echoes, earlier),
        offers=_keys(messages, marks, own_id[1] if own_id else None, stored_conversation_id(body)),
        requests=_requests_in(reply),
        results=_ids_by_request(results),
    )


def _ids_by_request(results: Sequence[ToolResultRecord]) -> dict[str, frozenset[str]]:
    """Where a provider gives no ids, parallel results share one entry."""
    found: dict[str, frozenset[str]] = {}
    for each in results:
        found[each.id] = ids_in_result(each.text).union(found.get(each.id, ()))
    return found


def _requests_in(reply: ReplyRecord) -> tuple[RequestOutline, ...]:
    if reply.tool_calls:
        return tuple(
            RequestOutline(each.name, each.id, values_of(parse(each.arguments))) for each in reply.tool_calls
        )
    # A model that is given no tools may be told to write its request as JSON.
    written = object_in(reply.text)
    return (RequestOutline("", "", values_of(written)),) if written else ()


def _marks(call_id: str = "", name: str = "", text: str = "") -> list[tuple[str, str]]:
    """What a reply is known by when a later request repeats it."""
    marks = {"id": call_id, "name": name, "text": "".join(without_labels(text).split())}
    return [each for each in marks.items() if each[1]]


def _keys(messages: list[Message], marks: list[tuple[str, str]], *ids: str | None) -> ReplyKeys:
    whole, asked = _digest(messages), _last_words_of_the_user(messages)
    exact = [*filter(None, ids), *((whole, mark) for mark in marks if messages)]
    loose = [*((asked, mark) for mark in marks if asked), *[whole] * bool(messages)]
    bare = [
        mark for mark in marks if mark[0] == "id" or (mark[0] == "text" and len(mark[1]) > _TELLING_LENGTH)
    ]
    return ReplyKeys(tuple(map(hash, exact)), tuple(map(hash, loose)), tuple(map(hash, bare)))


def _digest(messages: list[Message]) -> int:
    return hash(tuple(each.digest for each in messages))


def _last_words_of_the_user(messages: list[Message]) -> str:
    return next((each.words for each in reversed(messages) if each.role == "user"), "")
