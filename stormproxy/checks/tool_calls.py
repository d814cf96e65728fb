"""The tool calls of a trial, as the wire shows them."""

from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase

from stormproxy.checks.history import History
from stormproxy.replay.shapes import shape_of
from stormproxy.session.records import ExchangeRecord
from stormproxy.wire.json_values import Object, as_text, object_at, parse


@dataclass(frozen=True)
class ObservedCall:
    name: str
    arguments: Object
    order: int
    is_named: bool = True

    def is_of(self, glob: str) -> bool:
        """A request that has no name goes by any segment of its path, as it does in a rule."""
        names = [self.name] if self.is_named else self.name.split("/")[1:]
        return any(fnmatchcase(name.lower(), glob.lower()) for name in names)

    def __str__(self) -> str:
        return f"{self.name}({as_text(self.arguments) if self.arguments else ''})"


def observed_calls(history: History) -> list[ObservedCall]:
    """A call that the model asked for and the agent then sent is one call, and so is a retry of one that we faulted."""
    asked, sent = list(_asked_for(history)), list(_sent(history))
    calls = list(asked)
    for call in sent:
        request = next((each for each in asked if call.is_of(each.name) and each.order < call.order), None)
        if request is None:
            calls.append(call)
        else:
            asked.remove(request)
    # The model's asking for a write does not make it happen.
    writes = {name for name, tool in history.tools.items() if tool.writes and (tool.path or tool.host)}
    calls = [call for call in calls if not (call.name in writes and any(call is each for each in asked))]
    faulted = [each.id for each in history.exchanges if each.spoiled]
    kept: list[ObservedCall] = []
    for call in sorted(calls, key=lambda call: call.order):
        same = [each for each in kept if (each.name, each.arguments) == (call.name, call.arguments)]
        last_try = max(
            (each.order for each in calls if each.order < call.order and str(each) == str(call)), default=0
        )
        if not (same and any(last_try <= number <= call.order for number in faulted)):
            kept.append(call)
    return kept


def _asked_for(history: History) -> Iterator[ObservedCall]:
    for attempts in history.attempts:
        for exchange in attempts:
            if exchange.response.reply and not (exchange.spoiled and exchange is not attempts[-1]):
                # A call that a fault made up, or misnamed, is not the model's.
                real = (
                    exchange.upstream.reply
                    if exchange.upstream and exchange.response.reply.tool_calls
                    else None
                )
                for call in (real or exchange.response.reply).tool_calls:
                    yield ObservedCall(call.name, object_at(parse(call.arguments)), exchange.id)


def _sent(history: History) -> Iterator[ObservedCall]:
    for attempts in history.attempts:
        for earlier, exchange in zip([None, *attempts], attempts, strict=False):
            if exchange.backend == "tool" and not exchange.handshake and not (earlier and earlier.spoiled):
                yield ObservedCall(
                    exchange.tool or exchange.label, _arguments(exchange), exchange.id, bool(exchange.tool)
                )


def _arguments(exchange: ExchangeRecord) -> Object:
    shape = shape_of(exchange.request)
    if exchange.rpc:
        return object_at(shape, "body", "params", "arguments")
    return object_at(shape, "query") | object_at(shape, "body")
