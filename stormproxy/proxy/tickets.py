"""The state of an exchange that belongs to the proxy, and not to the exchange itself."""

from dataclasses import dataclass
from typing import Literal

from stormproxy.dialects import ApiCall
from stormproxy.dialects.framing import framing_for
from stormproxy.dialects.reply import ToolCall
from stormproxy.faults import Fault
from stormproxy.proxy.exchange import Exchange
from stormproxy.proxy.lanes import RuleScope
from stormproxy.proxy.late_requests import Sender
from stormproxy.rules.schedule import Placement, Schedule
from stormproxy.session.records import ExchangeRecord, FaultRecord, ResponseRecord
from stormproxy.wire.json_values import dig, parse, text_at


@dataclass
class Ticket:
    """What the interceptor knows of an exchange that is under way."""

    time: float
    scope: RuleScope
    schedule: Schedule
    sender: Sender | None
    placement: Placement = Placement()  # noqa: RUF009 (it is frozen)
    is_replayed: bool = False
    source: Literal["recording", "proxy"] | None = None
    replayed_faults: tuple[FaultRecord, ...] = ()
    replayed_children: tuple[ExchangeRecord, ...] = ()
    edits: tuple[str, ...] = ()
    streaming: bool = False
    writes_before: int = 0

    def rules_need_reply(self, exchange: Exchange) -> bool:
        """Whether the rules must know this reply before the next request comes."""
        call, schedule = exchange.call, self.schedule
        is_charged = any(type(shot.fault).charge is not Fault.charge for shot in exchange.shots)
        is_followed = schedule.follows_tools if call.backend == "tool" else schedule.conversations
        return bool(call.handshake or is_charged or is_followed)

    def learn(self, call: ApiCall, response: ResponseRecord) -> None:
        """Tell the rules what the agent got, by which they know its next calls."""
        reply, conversations = response.reply, self.schedule.conversations
        if call.backend == "tool":
            self.schedule.note_reply(call, (reply.text if reply else response.body) or "")
        elif conversations and self.placement.conversation is not None and reply and not reply.error:
            asked = [ToolCall(each.id, each.name, each.arguments) for each in reply.tool_calls]
            conversations.note_reply(call, self.placement.conversation, asked, _reply_id(call, response))


def _reply_id(call: ApiCall, response: ResponseRecord) -> str:
    """Only the APIs that take an `input` keep a conversation, which a later request joins by a reply's id."""
    if dig(call.body, "input") is None:
        return ""
    if response.messages:
        first = parse(response.messages[0].content)
    else:
        first = next(
            (each.data for each in framing_for(response.headers).split(response.content) if each.data), None
        )
    return text_at(first, "response", "id") or text_at(first, "interaction", "id") or text_at(first, "id")
