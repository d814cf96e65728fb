"""Works out whether a call writes, where neither the suite nor an MCP server has said."""

import re

from stormproxy.history.calls import Call
from stormproxy.history.verbs import groups_of, stems
from stormproxy.history.words import READING_VERBS, stem, words_in
from stormproxy.wire.json_values import dig
from stormproxy.wire.messages import header

type Inference = tuple[bool, str]
"""Whether it writes, and what shows that."""

BY_THE_SUITE = "the suite"

# `refund_policy` and `POST /rates` ask for something, although they hold a verb or name a collection.
_THINGS_TO_READ = stems(
    "answer availability balance completion detail embedding forecast history info information match policy price "
    "quote rate rating recommendation report result review stat status suggestion summary"
)
# The agent's own bookkeeping, which is no part of the user's job. An answer owes no account of it.
_BOOKKEEPING = stems(
    "agent analytics audit log memory metric plan scratchpad telemetry thought todo trace track"
)
# These are verbs for certain. Others, such as `order` and `book`, are as often the thing that is read.
_PLAIN_VERBS = frozenset(("add", "cancel", "create", "delete", "remove", "send", "update"))
_WEAK_VERBS = stems("email file generate mail mark message open order store text")


def infer_from_name(name: str) -> Inference | None:
    """`name` is a tool's name, or one segment of a path."""
    words = words_in(name)
    for word in words:
        if word in READING_VERBS:
            return False, "its name"
        if groups_of(stem(word)) and stem(word) not in _WEAK_VERBS:
            is_own_business = not _BOOKKEEPING.isdisjoint(map(stem, words)) or name.startswith("transfer_to_")
            names_a_reading = stem(words[-1]) in _THINGS_TO_READ and word not in _PLAIN_VERBS
            # A tool that is called only `add` does sums.
            return None if is_own_business or names_a_reading or words == ["add"] else (True, "its name")
    return None


def infer_from_request(call: Call) -> Inference | None:
    assert call.exchange is not None
    request, real = call.exchange.request, call.exchange.upstream or call.exchange.response
    if call.transport == "mcp":
        return infer_from_name(call.name)
    if request.method in ("PUT", "PATCH", "DELETE"):
        return True, "its method"
    last = next((part for part in reversed(request.path.split("/")) if not re.search(r"\d|^$", part)), "")
    if request.method != "POST":
        words = words_in(last)
        return (True, "its path") if words[1:] and words[0] in _PLAIN_VERBS else (False, "its method")
    if graphql := re.match(r"\s*(mutation\b|query\b|subscription\b|\{)", str(call.arguments.get("query"))):
        return graphql[1] == "mutation", "its GraphQL operation"
    if not _BOOKKEEPING.isdisjoint(map(stem, words_in(last))):
        return None
    if real.status == 201:
        return True, "status 201"
    rpc = (
        dig(call.arguments, "method")
        if "jsonrpc" in call.arguments
        else header(request.headers, "x-amz-target")
    )
    names = (str(rpc).rpartition(".")[2], last, call.request.name if call.request else "")
    inferences = list(filter(None, map(infer_from_name, names)))
    if inferences:
        # A tool that is named as a read may post to a collection, and one that is named as a write may also search.
        return min(inferences)[0], "its path" if infer_from_name(last) else "its name"
    if call.idempotency_keys:
        return True, "its idempotency key"
    is_collection = re.fullmatch(r"[a-z_-]+[^su]s", last) and _THINGS_TO_READ.isdisjoint(
        map(stem, words_in(last)[-1:])
    )
    return (
        (True, "a POST to a collection")
        if is_collection and request.path.rstrip("/").endswith(last)
        else None
    )
