"""Tells which conversation a call belongs to as it arrives, for a scope that samples conversations.

A conversation is named by what its own requests carry, so that every replica gives it the same name. A tool call
that carries no trace id is known only by the model's reply that asked for it.
"""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import dropwhile, takewhile

from cachetools import FIFOCache, LRUCache, TTLCache

from stormproxy.dialects import ApiCall
from stormproxy.dialects.reply import ToolCall
from stormproxy.dialects.transcripts import earlier_reply_id, stored_conversation_id, transcript
from stormproxy.rules.signatures import Signature, distinctive
from stormproxy.wire.json_values import parse, serialise, text_at
from stormproxy.wire.traceparent import trace_context_in

UNKNOWN = ""
"""The name of a conversation that cannot be told from others. It is in no sample."""

_REMEMBERED = 20_000
_MOST_REQUESTS = 5_000
_SECONDS_FOR_A_TOOL = 120
# A user may edit a message a few times. An opening that goes on in more ways than this is shared by many users.
_MOST_BRANCHES = 4
_TRACED = "trace:"


@dataclass(frozen=True, eq=False, slots=True)
class _ToolRequest:
    conversation: str
    id: str
    signature: Signature


class Conversations:
    def __init__(self) -> None:
        self._waiting: TTLCache[_ToolRequest, None] = TTLCache(_MOST_REQUESTS, _SECONDS_FOR_A_TOOL)
        """What models have asked for, until the result goes back."""
        self._replies: FIFOCache[str, str] = FIFOCache(_REMEMBERED)
        self._model_traces: LRUCache[str, None] = LRUCache(_REMEMBERED)
        self._branches: LRUCache[tuple[str, int], set[int]] = LRUCache(_REMEMBERED)
        self._shared_openings: LRUCache[str, bool] = LRUCache(_REMEMBERED)

    def candidates(self, call: ApiCall, parent: ApiCall | None = None) -> frozenset[str]:
        """Every conversation that the call may belong to. A request that a tool makes goes with the tool's call."""
        if parent and (found := self.candidates(parent)):
            return found
        trace = _trace_of(call)
        if call.conversation is not None:
            if trace:
                self._model_traces[trace] = None
            return frozenset([trace or self._of_messages(call)])
        if trace in self._model_traces or call.backend != "tool" or call.handshake:
            return frozenset(filter(None, [trace]))
        askers = self._askers(Signature.of_traffic(call))
        if not trace:
            return askers
        # An agent may trace its tools' client and not its model's. The tool then goes with the model's messages.
        is_untraced = askers and not any(each.startswith(_TRACED) for each in askers)
        return askers if is_untraced else frozenset([trace])

    def note_reply(
        self, call: ApiCall, conversation: str, tool_calls: Iterable[ToolCall], reply_id: str
    ) -> None:
        """Learn from a model's reply to a call in this conversation."""
        if reply_id:
            self._replies[reply_id] = conversation
        results = [each for each in call.conversation.results if each.is_new] if call.conversation else []
        own = [each for each in self._waiting if each.conversation == conversation] if results else []
        for result in results:
            fits = (e for e in own if (e.id == result.id if e.id else e.signature.name == result.name))
            if answered := next(fits, None):
                own.remove(answered)
                self._waiting.pop(answered, None)
        for each in tool_calls:
            signature = Signature.of_request(each.name, parse(each.arguments))
            self._waiting[_ToolRequest(conversation, each.id, signature)] = None

    def _of_messages(self, call: ApiCall) -> str:
        if stored := stored_conversation_id(call.body):
            return _digest(stored)
        if earlier := earlier_reply_id(call.body):
            return self._replies.get(earlier, UNKNOWN)
        # A greeting may come before the user's first words, and it is the same for everyone.
        messages = list(dropwhile(lambda each: each.role != "user", transcript(call.body)))
        turns = tuple(each.words for each in messages if each.role == "user")
        first = len(list(takewhile(lambda each: each.role == "user", messages)))
        user = (
            text_at(call.body, "user")
            or text_at(call.body, "safety_identifier")
            or text_at(call.body, "metadata", "user_id")
        )
        for count in range(first, len(turns) + 1):
            if any(turns[:count]) and not self._is_shared(opening := _digest([turns[:count], user]), turns):
                return opening
        return UNKNOWN

    def _is_shared(self, opening: str, turns: tuple[str, ...]) -> bool:
        """Whether many users begin with these words, such as "Hello". One draw would then decide for them all."""
        if self._shared_openings.get(opening):
            return True
        branches = self._branches.setdefault((opening, len(turns)), set())
        branches.add(hash(turns))
        if len(branches) > _MOST_BRANCHES:
            self._shared_openings[opening] = True
        return len(branches) > _MOST_BRANCHES

    def _askers(self, traffic: Signature) -> frozenset[str]:
        """The conversation that asked for exactly this call, and each other one whose request is as like it."""
        shared = {each: len(each.signature.values & traffic.values) for each in self._waiting}
        exact = [
            count
            for each, count in shared.items()
            if count == len(each.signature.values)
            and (each.signature.is_named_in(traffic) or distinctive(each.signature.values))
        ]
        if not exact:
            return frozenset()
        best = max(exact)
        return frozenset(
            each.conversation
            for each, count in shared.items()
            if count >= best and (count or not each.signature.values or each.signature.is_named_in(traffic))
        )


def _trace_of(call: ApiCall) -> str | None:
    context = trace_context_in(call.request.headers, call.body if call.rpc else None)
    return _TRACED + context.trace_id if context else None


def _digest(value: object) -> str:
    return hashlib.blake2b(serialise(value), digest_size=16).hexdigest()
