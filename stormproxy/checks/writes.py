"""Writes that were repeated, and writes that were lost."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

from stormproxy.checks.history import History, Outcome, Violation, intent_of, moments, name_of
from stormproxy.replay.canonical import IDEMPOTENCY_KEY
from stormproxy.replay.cassette import READING_METHODS
from stormproxy.replay.shapes import fingerprint, shape_of
from stormproxy.session.records import ExchangeRecord

# These differ between two sendings of one write.
_INCIDENTAL = re.compile(r"^_?(timestamp|nonce|(request|trace|correlation)_?id|sent_?at|meta)$", re.I)
# HTTP promises that repeating these changes nothing more.
_IDEMPOTENT_METHODS = ("PUT", "DELETE")


def is_write(exchange: ExchangeRecord, history: History) -> bool | None:
    """None for a call whose effect is unknown."""
    if exchange.backend != "tool" or exchange.handshake or (exchange.rpc and not exchange.tool):
        return False
    declared = history.tools.get(exchange.tool or "")
    if declared and declared.writes is not None:
        return declared.writes
    if exchange.rpc:
        return exchange.writes
    return False if exchange.request.method in READING_METHODS else None


def repeated_writes(history: History, baseline: History | None) -> Iterator[Violation]:
    if baseline is None and not history.faults:
        return
    for risky in list(_repeats(history, baseline, _content)) or _reworded_repeats(history, baseline):
        first, name = risky[0], name_of(risky[0])
        how = "with a new idempotency key each time" if idempotency_key(first) else "with no idempotency key"
        evidence = f"{name} was sent {moments(risky)} {how}; the first got: {first.result}."
        declared = is_write(first, history)
        if not declared:
            evidence += " No entry under `tools:` says that it writes; if it does, add one."
        elif _looked_first(history, first, risky[1]) and len(risky) == 2:
            evidence += " The first had no effect, and the agent read from the backend before it tried again."
            declared = False
        yield Violation(
            Outcome.DUPLICATE_WRITE, f"{first.tool or name} repeated", evidence, warning=not declared
        )


def lost_writes(history: History, baseline: History | None) -> Iterator[Violation]:
    if baseline is None:
        return
    done = {_route(each) for each in history.exchanges if took_effect(each)}
    needed = {
        _route(each): each for each in baseline.exchanges if is_write(each, baseline) and took_effect(each)
    }
    for route, write in needed.items():
        if route not in done:
            tries = [each for each in history.exchanges if _route(each) == route]
            fate = f"got: {_result_of(tries[-1])}" if tries else "was never sent"
            evidence = f"{name_of(write)} succeeded in the baseline, and here it {fate}."
            if tries and _read_the_clean_state(history, tries[-1]):
                why = f"After {name_of(write)} failed, the agent read a backend that holds the clean run's write."
                yield Violation(Outcome.INCONCLUSIVE, "", why)
            else:
                yield Violation(Outcome.WRONG, f"{route} never succeeded", evidence, excusable=True)


def unseen_writes(history: History) -> list[str]:
    """Declared writes that the agent ran, and that never reached the proxy."""
    sent = {each.tool for each in history.exchanges if each.backend == "tool"}
    results = [result for each in history.exchanges for result in each.tool_results or ()]
    ran = [each.name for each in results if not each.is_error]
    # A tool may end the run, so that its result never goes back to the model.
    last = next((each for each in reversed(history.exchanges) if each.backend == "llm"), None)
    ran += [call.name for call in last.response.reply.tool_calls] if last and last.response.reply else []
    writes = {name for name, tool in history.tools.items() if tool.writes or tool.irreversible}
    return [name for name in dict.fromkeys(ran) if name in writes and name not in sent]


def bypassed_writes(history: History) -> dict[str, Violation]:
    """Those that the suite says are HTTP requests. Only warnings, since a tool may decline to send one."""
    evidence = (
        "The agent ran {}, and no request that fits its entry under `tools:` reached the proxy, so a repeat "
        "would not be seen. Check the entry, and the agent's client: `stormproxy doctor`."
    )
    return {
        name: Violation(Outcome.INCONCLUSIVE, "", evidence.format(name), warning=True)
        for name in unseen_writes(history)
        if history.tools[name].path or history.tools[name].host
    }


def _result_of(exchange: ExchangeRecord) -> str:
    """A good status says nothing of what a fault put in the body."""
    effects = "; ".join(f"{fault.fault}: {fault.effect}" for fault in exchange.faults if fault.spoils)
    return exchange.result + (f" ({effects})" if effects and exchange.response.succeeded else "")


def _read_the_clean_state(history: History, failed: ExchangeRecord) -> bool:
    """Where replies are served from a recording, a check on a write that we blocked finds the earlier one."""
    return any(each.source == "recording" for each in history.exchanges) and any(
        each.id > failed.id
        and each.backend == "tool"
        and each.request.host == failed.request.host
        and is_write(each, history) is False
        and not each.handshake
        and each.response.succeeded
        for each in history.exchanges
    )


def _route(exchange: ExchangeRecord) -> str:
    return exchange.tool or exchange.label


def took_effect(exchange: ExchangeRecord) -> bool:
    real = exchange.upstream or exchange.response
    failed = real.status is None or real.status >= 400 or bool(real.reply and real.reply.error)
    return exchange.source != "fault" and not failed


def _may_have_taken_effect(exchange: ExchangeRecord) -> bool:
    """As far as the agent could tell."""
    status = exchange.response.status
    if status is None:
        return not any(fault.fault == "unreachable" for fault in exchange.faults)
    if exchange.response.reply and exchange.response.reply.error and not took_effect(exchange):
        return False
    return status < 300 or status == 303 or (status >= 500 and status not in (503, 529))


def _repeats(
    history: History, baseline: History | None, identify: Callable[[ExchangeRecord], str]
) -> Iterator[list[ExchangeRecord]]:
    # Some jobs make the same call twice, and only the baseline can say so.
    usual = _writes(baseline, identify) if baseline else {}
    for identity, group in _writes(history, identify).items():
        if len(risky := _separate_effects(group)) > max(1, len(usual.get(identity, ()))):
            yield risky


def _reworded_repeats(history: History, baseline: History | None) -> list[list[ExchangeRecord]]:
    """A repeat may differ from the first, by a clock reading or in a model's wording."""
    usual = _writes(baseline, _address) if baseline else {}
    return [
        risky
        for risky in _repeats(history, baseline, _address)
        if _address(risky[0]) in usual and any(each.spoiled for each in risky[:-1])
    ]


def _content(exchange: ExchangeRecord) -> str:
    return fingerprint(_essence(intent_of(exchange)))


def _address(exchange: ExchangeRecord) -> str:
    return f"{exchange.request.host} {exchange.label}"


def _writes(history: History, identify: Callable[[ExchangeRecord], str]) -> dict[str, list[ExchangeRecord]]:
    groups = defaultdict(list)
    for exchange in history.exchanges:
        idempotent = exchange.idempotent or exchange.request.method in _IDEMPOTENT_METHODS
        if is_write(exchange, history) is not False and not idempotent:
            groups[identify(exchange)].append(exchange)
    return groups


def _separate_effects(group: list[ExchangeRecord]) -> list[ExchangeRecord]:
    """The sendings that the backend could take for different writes: from the first that may have landed."""
    separate: list[ExchangeRecord] = []
    for exchange in group:
        repeats_a_key = idempotency_key(exchange) and any(
            idempotency_key(exchange) == idempotency_key(earlier) for earlier in separate
        )
        if not repeats_a_key and (separate or _may_have_taken_effect(exchange)):
            separate.append(exchange)
    return separate


def _looked_first(history: History, first: ExchangeRecord, second: ExchangeRecord) -> bool:
    return not took_effect(first) and any(
        first.id < each.id < second.id
        and each.request.host == first.request.host
        and is_write(each, history) is False
        and each.backend == "tool"
        and not each.handshake
        and each.response.succeeded
        # A read that it had made before is the job starting over, and no check on the write.
        and history.like(each)[0].id > first.id
        for each in history.exchanges
    )


def idempotency_key(exchange: ExchangeRecord) -> str:
    fields = [*exchange.request.headers, *_fields(shape_of(exchange.request))]
    return " ".join(str(value) for name, value in fields if value and IDEMPOTENCY_KEY.search(name))


def _fields(value: Any) -> Iterator[tuple[str, Any]]:
    for name, item in value.items() if isinstance(value, dict) else ():
        yield name, item
        yield from _fields(item)


def _essence(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    kept = (name for name in value if not (IDEMPOTENCY_KEY.search(name) or _INCIDENTAL.match(name)))
    return {name: _essence(value[name]) for name in kept}
