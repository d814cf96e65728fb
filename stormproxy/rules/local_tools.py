"""A local tool's call is seen only as a result in the model's next request, and in every request after it.

So a rule counts each result once, as a call of its own, and repeats its decision whenever the result comes back.
"""

import hashlib
import math
from collections import Counter
from typing import Any

from cachetools import FIFOCache

from stormproxy.dialects import ApiCall
from stormproxy.faults import Firing
from stormproxy.faults.outputs import ResultFault
from stormproxy.rules.counting import RuleCounter
from stormproxy.rules.tool_traffic import ToolTraffic
from stormproxy.wire.messages import Request, header

_REMEMBERED = 20_000
_END_OF_A_STRING = 64 * 1024


class LocalTools:
    """A result is not counted if the rule has already met the traffic that produced it."""

    def __init__(self, counter: RuleCounter, *, in_trial: bool) -> None:
        self.has_new_traffic = False
        """The rule has met a tool's traffic since the last model call. Only in a trial is that one conversation's."""
        self.traffic = None if in_trial or not isinstance(counter.rule.fault, ResultFault) else ToolTraffic()
        self._counter = counter
        self._turns: FIFOCache[tuple[bytes, int], float] = FIFOCache(_REMEMBERED)
        """When a conversation first called its model with so many results."""
        self._decisions: FIFOCache[bytes, int | None] = FIFOCache(_REMEMBERED)

    def note_traffic(self, call: ApiCall, now: float) -> None:
        self.has_new_traffic = True
        if self.traffic:
            self.traffic.add(call, now)

    def fire(self, call: ApiCall, now: float) -> list[Firing]:
        assert call.conversation is not None
        counter, match, conversation = self._counter, self._counter.rule.match, call.conversation
        had_traffic, self.has_new_traffic = self.has_new_traffic, False
        opening = _digest(conversation.opening)
        asked_at = self._turns.get(
            (opening, sum(not each.is_new for each in conversation.results)), -math.inf
        )
        self._turns.setdefault((opening, len(conversation.results)), now)
        if not conversation.results:
            if match.tool or not match.holds(call) or not counter.would_fire(counter.stats.matched + 1, now):
                return []
            firing = counter.firing(call, 0)
            firing.declined = counter.rule.fault.unfit(call)
            return [firing]

        firings = []
        seen = Counter[bytes]()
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
                since = asked_at if result.is_new else -math.inf
                was_met = self.traffic.explains(result, since) if self.traffic else had_traffic
                count, fires = (0, False) if was_met and "llm" not in match.backend else counter.count(now)
                number = count if fires else None
            self._decisions[exact] = self._decisions[content] = number
            if number is not None:
                firings.append(firing := counter.firing(call, number))
                firing.result, firing.declined = index, _why_not_editable(call.request)
        return firings


def _digest(value: Any) -> bytes:
    return hashlib.blake2b(ascii(_shortened(value)).encode(), digest_size=12).digest()


def _shortened(value: Any) -> Any:
    """A very long string, such as an image, is known by its length and ends, since traffic waits for the digest."""
    if isinstance(value, str) and len(value) > 2 * _END_OF_A_STRING:
        return [len(value), value[:_END_OF_A_STRING], value[-_END_OF_A_STRING:]]
    if isinstance(value, dict):
        return {key: _shortened(each) for key, each in value.items()}
    return [_shortened(each) for each in value] if isinstance(value, list) else value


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
