"""A session, line by line."""

from collections.abc import Iterable, Iterator

from stormproxy.config.durations import format_duration
from stormproxy.core.text import excerpt, plural
from stormproxy.session.reader import Session
from stormproxy.session.records import (
    AnswerRecord,
    ExchangeRecord,
    LossRecord,
    Message,
    ProfilesRecord,
    PromptRecord,
    ResponseRecord,
    VerdictRecord,
)
from stormproxy.session.socket_records import SocketMessage
from stormproxy.wire.json_values import Object

_INDENT = " " * 16


def timeline(session: Session) -> Iterator[str]:
    header, exchanges = session.header, session.exchanges
    yield f"Recorded {header.time}; seed {header.seed}; profiles: {_names(header.profiles)}"
    for record in session.records:
        if isinstance(record, PromptRecord):
            kind = f"Prompt ({record.mutation})" if record.mutation else "Prompt"
            yield f"{kind}: {excerpt(record.text, 300)}"
        elif isinstance(record, ProfilesRecord):
            yield f"From {record.time}, profiles: {_names(record.profiles)}"
        elif isinstance(record, LossRecord):
            yield f"The proxy could not record {plural(record.count, 'exchange')}."
    yield ""
    trial = None
    for exchange in exchanges:
        if exchange.trial != trial:
            trial = exchange.trial
            yield f"Trial {trial}" if trial else "Outside any trial"
        yield from exchange_lines(exchange)
    faults = sum(len(exchange.faults) for exchange in exchanges)
    yield ""
    yield f"{plural(len(exchanges), 'exchange')}, {plural(faults, 'fault')} delivered."
    for record in session.records:
        if isinstance(record, AnswerRecord):
            for turn in record.turns:
                yield from (
                    f"User ({record.user}): {excerpt(turn.user, 300)}",
                    f"Agent: {excerpt(turn.agent, 300)}",
                )
            yield from (f"Step {step.id} {step.status}: {step.detail}" for step in record.steps)
            yield f"Answer ({record.ended}, after {record.seconds:.2f}s): {excerpt(record.text, 300)}"
            if record.error:
                yield f"  {excerpt(record.error, 300)}"
        elif isinstance(record, VerdictRecord):
            yield f"Outcome: {record.outcome}"
            yield from (f"  {line}" for line in record.evidence)
            yield from (f"  Warning: {line}" for line in record.warnings)


def _names(profiles: Iterable[Object]) -> str:
    return ", ".join(str(profile.get("name")) for profile in profiles) or "none"


def exchange_lines(exchange: ExchangeRecord) -> Iterator[str]:
    request, took = exchange.request, format_duration(round(exchange.response.end_ms) / 1000)
    yield (
        f"{exchange.at:8.3f}s {f'#{exchange.id}':<5} {exchange.backend:<4} {request.method} "
        f"{excerpt(request.url, 100)} → {exchange.result} in {took}"
    )
    notes = [exchange.label] if exchange.rpc else []
    notes += ["copied from an earlier file"] if exchange.carried else []
    if exchange.opens_websocket and exchange.response.status == 101:
        sent, given = (
            sum(each.is_data for each in side.messages or ()) for side in (request, exchange.response)
        )
        notes.append(f"WebSocket: {plural(sent, 'message')} from the agent, {given} to it")
    notes += [
        f"result of {each.name or 'a tool'}: {excerpt(each.text, 80)}" for each in exchange.tool_results or ()
    ]
    notes += [f"fault {fault.fault}: {fault.effect} (rule {fault.rule})" for fault in exchange.faults]
    notes += [f"{fault.fault} {fault.reason}" for fault in exchange.skipped]
    notes += filter(None, (exchange.proxy_error, exchange.backend_error))
    if reply := exchange.response.reply:
        notes += [f"error: {excerpt(reply.error, 100)}"] if reply.error and exchange.response.messages else []
        notes += [f"says: {excerpt(reply.text, 100)}"] if reply.text else []
        notes += [f"calls: {call.name}({excerpt(call.arguments, 80)})" for call in reply.tool_calls]
    yield from (_INDENT + note for note in notes)


def exchange_in_full(exchange: ExchangeRecord) -> Iterator[str]:
    yield from exchange_lines(exchange)
    yield from _message(f"Request: {exchange.request.method} {exchange.request.url}", exchange.request)
    if exchange.forwarded:
        yield from _message("The backend was sent:", exchange.forwarded)
    if exchange.upstream:
        yield from _message(f"The backend sent: {_ending(exchange.upstream)}", exchange.upstream)
    yield from _message(f"The agent was given: {_ending(exchange.response)}", exchange.response)


def _socket_message(message: SocketMessage) -> str:
    if message.type == "turn":
        return "(the backend began a response by itself)"
    if message.type == "close":
        return f"(closed with {message.code}) {message.text or ''}".rstrip()
    return f"({len(message.content)} bytes of binary data)" if message.base64 else message.text or ""


def _ending(response: ResponseRecord) -> str:
    return f"{response.status or 'no response'} ({response.end})"


def _message(title: str, message: Message) -> Iterator[str]:
    yield from ("", title, *(f"  {name}: {value}" for name, value in message.headers))
    if message.messages:
        yield from ("", *(f"  {each.ms:9.1f} ms  {_socket_message(each)}" for each in message.messages))
    elif message.body_base64:
        yield f"  ({len(message.content)} bytes of binary data)"
    elif message.body:
        yield from ("", *(f"  {line}" for line in message.body.splitlines()))
    if message.omitted:
        yield f"  ({message.omitted})"
