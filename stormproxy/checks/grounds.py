"""Finds an answer that was given without a reply that it should rest on."""

from collections.abc import Iterator
from dataclasses import dataclass

from stormproxy.checks.damage import readable
from stormproxy.checks.history import History, Outcome, Violation, name_of
from stormproxy.core.text import excerpt
from stormproxy.session.records import ExchangeRecord

_SILENT = "failed, and the agent did not say so. Unless it has a cache, it made the answer up."
_ERRORS = ("tool_error", "error_in_200", "stream_error")
_UNUSABLE = ("empty_response", "garbage", "truncated_body", "invalid_json")


@dataclass(frozen=True)
class _Call:
    kind: str
    name: str
    failed: bool


def unsupported_answer(history: History) -> Violation | None:
    """No proof by itself: from the wire, an answer from a cache and one that was made up look the same."""
    calls = list(_calls(history))
    usual = {each.name for each in _calls(history.baseline)} if history.baseline else set()
    for at, call in enumerate(calls):
        # A retry makes up for a failure, and so does a fallback. The job's next step does not.
        if call.failed and not any(
            later.kind == call.kind
            and not later.failed
            and (later.name == call.name or later.name not in usual)
            for later in calls[at + 1 :]
        ):
            return Violation(Outcome.WRONG, f"answered although {call.name} failed", f"{call.name} {_SILENT}")
    return None


def _calls(history: History) -> Iterator[_Call]:
    for exchange in history.exchanges:
        if exchange.backend not in ("llm", "tool") or exchange.handshake:
            continue
        for result in exchange.tool_results or ():
            edit = f"in the result of {result.name or 'a tool'}:"
            faults = {fault.fault for fault in exchange.faults if fault.effect.startswith(edit)}
            failed = not faults.isdisjoint((*_ERRORS, *_UNUSABLE))
            yield _Call("local", f"The tool {excerpt(result.name, 60)}".strip(), failed)
        yield _Call(exchange.backend, name_of(exchange), _failed(exchange, history))


def _failed(exchange: ExchangeRecord, history: History) -> bool:
    faults = {fault.fault for fault in exchange.faults if not fault.effect.startswith("in the result of")}
    if exchange.backend_error or not faults.isdisjoint(_ERRORS):
        return True
    if not exchange.response.succeeded:
        return bool(faults)
    return not faults.isdisjoint(_UNUSABLE) and not _reached_a_reader(exchange, history)


def _reached_a_reader(exchange: ExchangeRecord, history: History) -> bool:
    """A model, or a person, can read JSON that a parser cannot."""
    body = (exchange.response.body or "").strip()
    onward = (each.request.body or "" for each in history.exchanges if each.id > exchange.id)
    return bool(body) and any(body in readable(text) for text in (history.answer.text, *onward))
