"""Works out whether a call writes, where neither the suite nor an MCP server has said."""

import re

from stormproxy.history.calls import Call
from stormproxy.history.verbs import groups_of, stems
from stormproxy.history.words import READING_VERBS, stem, stems_in, words_in
from stormproxy.wire.json_values import dig
from stormproxy.wire.messages import header

type Inference = tuple[bool, str]
"""Whether it writes, and what shows that."""

BY_THE_SUITE = "the suite"
BY_COLLECTION = "a POST to a collection"
BY_SILENCE = "its sending no message"

# `refund_policy` and `POST /rates` ask for something, although they hold a verb or name a collection.
_THINGS_TO_READ = stems(
    "answer availability balance detail eligibility estimate forecast history info information lookup match policy "
    "price quote rate rating recommendation report result review search stat status suggestion summary"
)
# These are worked out and handed back, so even `create_embedding` stores nothing.
_COMPUTED = stems("completion embedding preview")
# Logging in may get a 201, and is still safe to repeat.
_LOG_INS = stems("login session token")
# A POST to `/flights` that has one of these is a search.
_SEARCH_FIELDS = frozenset(("q", "query", "filter", "filters", "keywords"))
# The agent's own bookkeeping, which is no part of the user's job. An answer owes no account of it.
_BOOKKEEPING = stems(
    "agent analytics audit log memory metric plan scratchpad telemetry thought todo trace track"
)
# These are verbs for certain. Others, such as `order` and `book`, are as often the thing that is read.
_PLAIN_VERBS = frozenset(("add", "cancel", "create", "delete", "remove", "send", "update"))
_EDITING_VERBS = frozenset(("change", "edit", "modify", "save", "set"))
_WEAK_VERBS = stems("block email file generate mail mark message open order scale store text")
# Names that write, although their words alone say nothing or say the opposite. Each is a name's opening.
_WRITING_NAMES = re.compile(
    r"(?:check[_-]in|mark|block|scale|confirm)[_-]|confirm$|_bulk$|_doc$|find[_-]and[_-]"
    r"|resolve[_-](?:alert|incident|issue|ticket)"
)
_GRAPHQL = re.compile(r"\s*(mutation\b|query\b|subscription\b|\{)")


def infer_from_name(name: str) -> Inference | None:
    """`name` is a tool's name, or one segment of a path. Its first verb decides."""
    if _WRITING_NAMES.match(name):
        return True, "its name"
    words = words_in(name)
    for word in words:
        if word in READING_VERBS:
            return False, "its name"
        if groups_of(stem(word)) and stem(word) not in _WEAK_VERBS:
            return None if _only_looks_like_a_write(name, word) else (True, "its name")
    return None


def infer_from_request(call: Call) -> Inference | None:
    assert call.exchange is not None
    request = call.exchange.request
    if call.transport in ("mcp", "function"):
        return infer_from_name(call.name)
    if call.transport == "websocket":
        names = (call.request.name if call.request else "", request.path.rstrip("/").rpartition("/")[2])
        return next(filter(None, map(infer_from_name, names)), None)
    if request.method in ("PUT", "PATCH", "DELETE"):
        return True, "its method"
    segments = request.path.removesuffix(".json").strip("/").split("/")
    # A segment with a digit in it is an id or a version.
    last = next((part for part in reversed(segments) if not re.search(r"\d", part)), "")
    if request.method == "POST":
        return _infer_from_post(call, last, ends_the_path=last == segments[-1])
    words = words_in(last)
    if len(words) > 1 and words[0] in _PLAIN_VERBS and not _ends_in(last, _THINGS_TO_READ):
        return True, "its path"
    return False, "its method"


def is_bookkeeping(name: str) -> bool:
    return not _BOOKKEEPING.isdisjoint(stems_in(name))


def _infer_from_post(call: Call, segment: str, *, ends_the_path: bool) -> Inference | None:
    assert call.exchange is not None
    if graphql := _GRAPHQL.match(str(call.arguments.get("query"))):
        return graphql[1] == "mutation", "its GraphQL operation"
    by_path = infer_from_name(segment)
    if is_bookkeeping(segment) or (_ends_in(segment, _LOG_INS) and not by_path):
        return None
    if (call.exchange.upstream or call.exchange.response).status == 201:
        return True, "status 201"
    by_tool = infer_from_name(call.request.name) if call.request else None
    by_names = (infer_from_name(_operation(call)), by_path, by_tool)
    if votes := [writes for writes, _ in filter(None, by_names)]:
        # A tool that is named as a read may post to a collection, and one that is named as a write may also search.
        return all(votes), "its path" if by_path else "its name"
    if call.idempotency_keys:
        return True, "its idempotency key"
    if ends_the_path and _is_collection(segment) and _SEARCH_FIELDS.isdisjoint(call.arguments):
        return True, BY_COLLECTION
    return None


def _only_looks_like_a_write(name: str, verb: str) -> bool:
    # `transfer_to_billing` hands the conversation to another agent, and a tool that is called only `add` does sums.
    if name.startswith("transfer_to_") or words_in(name) == ["add"]:
        return True
    if is_bookkeeping(name) or _ends_in(name, _COMPUTED):
        return True
    return _ends_in(name, _THINGS_TO_READ) and verb not in _PLAIN_VERBS | _EDITING_VERBS


def _operation(call: Call) -> str:
    """The name of the operation in a JSON-RPC call, or in one to AWS."""
    assert call.exchange is not None
    if "jsonrpc" in call.arguments:
        name = dig(call.arguments, "method")
    else:
        name = header(call.exchange.request.headers, "x-amz-target")
    return str(name or "").rpartition(".")[2]


def _is_collection(segment: str) -> bool:
    is_plural = re.fullmatch(r"[A-Za-z_-]+[^su]s", segment)
    return bool(is_plural) and not _ends_in(segment, _THINGS_TO_READ | _COMPUTED)


def _ends_in(name: str, things: frozenset[str]) -> bool:
    return any(stem(word) in things for word in words_in(name)[-1:])
