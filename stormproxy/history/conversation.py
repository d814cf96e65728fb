"""The history of one conversation: all that a check may know."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from stormproxy.dialects import DIALECTS, ModelDialect
from stormproxy.dialects.model_input import offered_tools
from stormproxy.history.calls import Call, Effect, ToolRequest, ToolUse
from stormproxy.history.exchanges import outage_of
from stormproxy.history.reading import read_calls
from stormproxy.history.words import values_in
from stormproxy.rules.matching import Tool
from stormproxy.session.records import AnswerRecord, ExchangeRecord, FaultRecord
from stormproxy.wire.json_values import parse, strings_in


@dataclass(frozen=True, eq=False)
class History:
    exchanges: tuple[ExchangeRecord, ...] = ()
    tools: Mapping[str, Tool] = field(default_factory=dict)
    prompt: str = ""
    answer: AnswerRecord | None = None
    """Redacted, and so fit to quote."""
    raw_answer: str | None = None
    usual_writes: Sequence[Call] = ()
    """The writes of a clean run, whose replies may show what a failed attempt does not."""

    @property
    def text(self) -> str:
        """The answer as the agent gave it: to be checked, and never shown."""
        return self.raw_answer if self.raw_answer is not None else self.answer.text if self.answer else ""

    @cached_property
    def calls(self) -> tuple[Call, ...]:
        times = [turn.time for turn in self.answer.turns if turn.time] if self.answer else []
        return read_calls(self.exchanges, self.tools, times, self.usual_writes)

    @cached_property
    def model_calls(self) -> list[Call]:
        return [call for call in self.calls if call.kind == "model"]

    @cached_property
    def tool_calls(self) -> list[Call]:
        return [call for call in self.calls if call.kind == "tool"]

    @cached_property
    def writes(self) -> list[Call]:
        return [call for call in self.calls if call.writes]

    @cached_property
    def attempts(self) -> dict[Hashable, list[Call]]:
        """The calls that made the same request, by its identity."""
        groups: dict[Hashable, list[Call]] = {}
        for call in self.calls:
            groups.setdefault(call.identity, []).append(call)
        return groups

    @cached_property
    def routes(self) -> set[tuple[str, str]]:
        return {call.route for call in self.calls}

    @cached_property
    def faults(self) -> list[FaultRecord]:
        return [fault for exchange in self.exchanges for fault in exchange.faults]

    @cached_property
    def last_struck(self) -> Call | None:
        """The last call that a fault spoiled or, if none did, delayed."""
        struck = [call for call in self.calls if call.faults]
        return next(reversed([call for call in struck if call.is_disturbed] or struck), None)

    @cached_property
    def outages(self) -> dict[str, str]:
        """How backends failed by themselves, by the label of the request. Log-ins and handshakes count too."""
        work = (each for each in reversed(self.exchanges) if each.backend != "telemetry")
        return {each.label: outage for each in work if (outage := outage_of(each))}

    @cached_property
    def local_writes(self) -> list[Call]:
        """Writes that ran where the proxy can neither see them nor hold them back."""
        return [
            call
            for call in self.writes
            if call.transport == "local"
            and not call.is_unsent
            and (call.took_effect is not Effect.NO or call.faults)
        ]

    @cached_property
    def unread_model(self) -> Call | None:
        """A WebSocket on which a model may have asked for local tools, in a protocol that we do not read.

        If the history shows no other model, that is any socket which has not been named as a tool.
        """
        sockets = [call for call in self.calls if call.transport == "websocket" and call.status == 101]
        has_model = any(call not in sockets for call in self.model_calls)
        return next((call for call in sockets if call.kind == "model" or not (has_model or call.tool)), None)

    @cached_property
    def system_prompts(self) -> set[str]:
        found = set()
        for exchange in self.exchanges:
            if isinstance(dialect := DIALECTS.get(exchange.dialect), ModelDialect):
                found.add(dialect.conversation(parse(exchange.request.content)).system)
        return found - {""}

    @cached_property
    def offered_tools(self) -> list[str]:
        return list(offered_tools(parse(self.model_calls[0].sent))) if self.model_calls else []

    @cached_property
    def context(self) -> str:
        """All the text that the agent gave a model, apart from the model's own words and the tools' results."""
        requests = {call.request for call in self.tool_calls if call.request}
        known = {call.result for call in self.model_calls} | {each.output.strip() for each in requests}
        known |= {value for each in requests for value in values_in(each.arguments)}
        asked = {
            each.arguments
            for call in self.exchanges
            if call.response.reply
            for each in call.response.reply.tool_calls
        }
        texts = dict.fromkeys(text for call in self.model_calls for text in strings_in(parse(call.sent)))
        return "\n".join(text for text in texts if text.strip() not in known and text not in asked)

    @cached_property
    def tool_uses(self) -> list[ToolUse]:
        """A retry after a fault or an outage is no new use, and a request that a fault made up is no use at all."""
        uses: dict[ToolRequest | Call, ToolUse] = {}
        for call in self.tool_calls:
            request = call.request if call.request and call.request.name == call.tool else None
            is_repeat = call.retries is not None and (call.retries.is_disturbed or call.retries.outage)
            # The model's asking for an HTTP write does not make it happen.
            is_unsent = call.is_unsent or (
                call.transport == "local" and call.writes and self.tools.get(call.name, Tool()).has_route
            )
            if is_repeat or is_unsent or (request and request.is_injected):
                continue
            use = uses.get(request or call)
            aliases = (*(use.aliases if use else ()), *call.label.split("/")[1:] * (call.transport == "http"))
            # The suite may have given the model's tool another name.
            aliases += (call.request.name,) if call.request and call.tool and not request else ()
            arguments = request.arguments if request else call.arguments
            uses[request or call] = ToolUse(call.tool or call.label, arguments, bool(call.tool), aliases)
        return list(uses.values())
