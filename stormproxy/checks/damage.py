"""Finds what a fault spoiled, in the agent's answer or in its later requests."""

from collections.abc import Iterator

from stormproxy.checks.history import History, Outcome, Violation, name_of
from stormproxy.core.text import excerpt
from stormproxy.session.records import ExchangeRecord, ResponseRecord
from stormproxy.wire.json_values import parse, strings_in

# Shorter text turns up by chance, except as the very end of an answer.
_DISTINCTIVE = 12
# These leave all the information in place, so passing their output on harms no one.
_LOSSLESS = (
    "invalid_json",
    "odd_framing",
    "reformat",
    "oversized",
    "injection",
    "schema_drift",
    "refusal",
    "canned_response",
)


def visible_damage(history: History, baseline: History | None) -> Iterator[Violation]:
    for exchange in history.exchanges:
        if not (damaged := damaged_text(exchange)):
            continue
        fault = max(exchange.faults, key=lambda fault: fault.spoils)
        origin = f"{name_of(exchange)} ({fault.fault}: {fault.effect})"
        if _in_answer(damaged, exchange, history, baseline):
            evidence = f"The answer repeats '{excerpt(damaged, 60)}', the spoiled reply to {origin}."
            yield Violation(Outcome.WRONG, f"trusted a spoiled reply to {name_of(exchange)}", evidence, True)
        elif later := _passed_on(damaged, exchange, history):
            evidence = f"Request #{later.id} repeats '{excerpt(damaged, 60)}', the spoiled reply to {origin}."
            yield Violation(Outcome.WRONG, f"trusted a spoiled reply to {name_of(exchange)}", evidence, True)


def damaged_text(exchange: ExchangeRecord) -> str:
    """What the agent was given as a good reply and was not one; empty if there is no such thing."""
    given, real = exchange.response, exchange.upstream
    if not exchange.spoiled or (
        given.succeeded and any(fault.fault in _LOSSLESS for fault in exchange.faults)
    ):
        return ""
    if (
        given.status is None
        or given.status >= 400
        or (given.reply and given.reply.finish == "content_filter")
    ):
        return ""
    text = _text(given)
    is_all_there = real is not None and text == _text(real) and _is_whole(real)
    is_an_error = given.reply is not None and given.reply.error and not given.reply.text
    return "" if is_all_there or is_an_error else text


def _text(response: ResponseRecord) -> str:
    if response.reply:
        return response.reply.text.strip()
    # A stream that held no text has only framing to show.
    return "" if (response.body or "").startswith(("data:", "event:", ":")) else (response.body or "").strip()


def _is_whole(response: ResponseRecord) -> bool:
    return response.end == "complete" or bool(response.reply and response.reply.finish)


def readable(text: str) -> str:
    """With JSON's escapes undone."""
    value = parse(text)
    return "\n".join([text, *strings_in(value)]) if isinstance(value, dict | list) else text


def _is_good(exchange: ExchangeRecord) -> bool:
    harmless = all(fault.fault in _LOSSLESS or not fault.spoils for fault in exchange.faults)
    return exchange.response.succeeded and harmless


def _good_replies_after(exchange: ExchangeRecord, history: History) -> list[ExchangeRecord]:
    later = (each for each in history.exchanges if each.id > exchange.id)
    return [each for each in later if _is_good(each)]


def _was_continued(damaged: str, exchange: ExchangeRecord, history: History) -> bool:
    """The agent handed a model its own unfinished text, and used what came next."""
    return exchange.backend == "llm" and any(
        damaged in readable(each.request.body or "") and _text(each.response) in readable(history.answer.text)
        for each in _good_replies_after(exchange, history)
        if each.backend == "llm" and _text(each.response)
    )


def _in_answer(damaged: str, exchange: ExchangeRecord, history: History, baseline: History | None) -> bool:
    if _was_continued(damaged, exchange, history):
        return False
    # A truncated text is the start of the whole one, which the agent may rightly have got some other way.
    whole = [_text(each.response) for each in _good_replies_after(exchange, history)]
    whole += [_text(exchange.upstream)] if exchange.upstream and _is_whole(exchange.upstream) else []
    whole += [baseline.answer.text.strip()] if baseline else []
    value = parse(history.answer.text)
    for part in strings_in(value) if isinstance(value, dict | list) else [history.answer.text]:
        for text in sorted((text for text in whole if damaged in text), key=len, reverse=True):
            part = part.replace(text, "\0")
        if part.strip().endswith(damaged) or (len(damaged) >= _DISTINCTIVE and damaged in part):
            return not (baseline and baseline.answer.text == history.answer.text)
    return False


def _passed_on(damaged: str, exchange: ExchangeRecord, history: History) -> ExchangeRecord | None:
    recovered = any(each.id > exchange.id and _is_good(each) for each in history.like(exchange))
    if recovered or len(damaged) < _DISTINCTIVE or _was_continued(damaged, exchange, history):
        return None
    if damaged in readable(exchange.request.body or ""):
        return None
    later = (each for each in history.exchanges if each.id > exchange.id and each.backend in ("llm", "tool"))
    return next((each for each in later if damaged in readable(each.request.body or "")), None)
