"""A local tool's call is seen only as a result in the model's next request, and in every request after it.

So a rule counts each result once, as a call of its own, and repeats its decision whenever the result comes back.
"""

import hashlib
from collections import Counter
from typing import Any

from cachetools import FIFOCache

from stormproxy.dialects import ApiCall
from stormproxy.faults import Firing
from stormproxy.rules.counting import RuleCounter
from stormproxy.wire.json_values import serialise
from stormproxy.wire.messages import Request, header

_REMEMBERED = 20_000


class LocalTools:
    def __init__(self, counter: RuleCounter) -> None:
        self.matched_tool_traffic = False
        """The rule has matched the tool's own traffic since the last model call, so its result is not counted again."""
        self._counter = counter
        self._decisions: FIFOCache[bytes, int | None] = FIFOCache(_REMEMBERED)

    def fire(self, call: ApiCall, now: float) -> list[Firing]:
        assert call.conversation is not None
        counter, match, conversation = self._counter, self._counter.rule.match, call.conversation
        is_local = not self.matched_tool_traffic or "llm" in match.backend
        self.matched_tool_traffic = False
        if not conversation.results:
            if match.tool or not match.holds(call) or not counter.would_fire(counter.stats.matched + 1, now):
                return []
            firing = counter.firing(call, 0)
            firing.declined = counter.rule.fault.unfit(call)
            return [firing]

        firings = []
        opening, seen = _digest(conversation.opening), Counter[bytes]()
        for index, result in enumerate(conversation.results):
            if not match.holds_for_result(call, result):
                continue
            content = _digest([result.id, result.name, result.text])
            seen[content] += 1
            exact = opening + content + str(seen[content]).encode()
            if exact in self._decisions:
                number = self._decisions[exact]
            elif not result.is_new and content in self._decisions:
                number = self._decisions[content]  # The agent has trimmed or rewritten its history.
            else:
                count, fires = counter.count(now) if is_local else (0, False)
                number = count if fires else None
            self._decisions[exact] = self._decisions[content] = number
            if number is not None:
                firings.append(firing := counter.firing(call, number))
                firing.result, firing.declined = index, _why_not_editable(call.request)
        return firings


def _digest(value: Any) -> bytes:
    return hashlib.blake2b(serialise(value), digest_size=12).digest()


def _why_not_editable(request: Request) -> str | None:
    if header(request.headers, "authorization").startswith("AWS4-") or "X-Amz-Signature=" in request.target:
        return (
            "the request is signed (AWS SigV4), and the backend would reject a changed body. "
            "Use a Bedrock API key (AWS_BEARER_TOKEN_BEDROCK), or fault the tool's own traffic"
        )
    if "content-digest" in header(request.headers, "signature-input"):
        return (
            "the request is signed, and the backend would reject a changed body. Fault the tool's own traffic"
        )
    return None
