"""The tool calls that a rule has met on the wire, so that it does not meet them again in their results."""

import re
from collections import deque
from dataclasses import dataclass

from stormproxy.dialects import ApiCall
from stormproxy.dialects.model_input import ToolResult
from stormproxy.rules.signatures import Signature, distinctive

_REMEMBERED = 2000
_START_OF_A_REPLY = 1000
_WORD = re.compile(r"\w+(?:[-.]\w+)*")


@dataclass(slots=True)
class _Met:
    time: float
    request_id: int
    tool: str | None
    signature: Signature
    ids: frozenset[str]
    reply_words: frozenset[str] = frozenset()


class ToolTraffic:
    def __init__(self) -> None:
        self._met: deque[_Met] = deque(maxlen=_REMEMBERED)

    def add(self, call: ApiCall, now: float) -> None:
        signature = Signature.of_traffic(call)
        ids = frozenset(value for value in distinctive(signature.values) if not value.isalpha())
        self._met.append(_Met(now, id(call.request), call.tool, signature, ids))

    def note_reply(self, call: ApiCall, text: str) -> None:
        if met := next((each for each in reversed(self._met) if each.request_id == id(call.request)), None):
            met.reply_words, met.request_id = _words(text[:_START_OF_A_REPLY]), 0

    def explains(self, result: ToolResult, since: float) -> bool:
        """Whether a call that began at `since` or later has the result's name, its arguments or its words."""
        asked = Signature.of_request(result.name, result.parsed_arguments)
        asked_ids, words = distinctive(asked.values), _words(result.text[: 4 * _START_OF_A_REPLY])
        for met in reversed(self._met):
            if met.time < since:
                break
            if met.tool and result.name.endswith(met.tool):
                return True
            if not asked_ids.isdisjoint(met.signature.values):
                return True
            is_about_something_else = asked_ids and met.ids
            is_quoted = 2 * len(met.reply_words & words) > len(met.reply_words)
            if not is_about_something_else and (is_quoted or asked.is_named_in(met.signature)):
                return True
        return False


def _words(text: str) -> frozenset[str]:
    return frozenset(_WORD.findall(text.lower()))
