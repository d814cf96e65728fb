"""Makes one call of a tool call and the requests that the tool made while it ran."""

from collections import Counter
from collections.abc import Sequence

from stormproxy.history.calls import Call, Effect
from stormproxy.history.inference import is_bookkeeping


def with_nested(call: Call, nested: Sequence[Call]) -> list[Call]:
    """The call, completed by what its requests show, and then any write that the tool itself made twice."""
    call.faults += tuple(fault for each in nested for fault in each.faults)
    call.tokens = sum(each.tokens or 0 for each in (call, *nested))
    writes = [each for each in nested if each.writes and not is_bookkeeping(each.label)]
    if call.writes is False or not writes:
        return [call]
    if call.writes is None:
        call.writes, call.write_basis = True, f"its {writes[0].label}"
    # The backend knows better than the tool's own report whether the write was made. If one of several
    # writes was lost, only that report can say whether the job was done.
    best = {each.identity: each.took_effect for each in sorted(writes, key=_certainty)}
    if len(effects := set(best.values())) == 1:
        (call.took_effect,) = effects
        call.may_have_landed |= call.took_effect is not Effect.NO
    # A tool that sends the same key with every attempt makes the agent's retry safe.
    if all(each.idempotency_keys or each.is_idempotent for each in writes) and not call.idempotency_keys:
        call.idempotency_keys = frozenset(key for each in writes for key in each.idempotency_keys)
        call.is_idempotent |= not call.idempotency_keys
    landed = [each for each in writes if each.took_effect is not Effect.NO]
    times = Counter(each.identity for each in landed)
    return [call, *(each for each in landed if times[each.identity] > 1)]


def _certainty(call: Call) -> int:
    return (Effect.NO, Effect.UNKNOWN, Effect.YES).index(call.took_effect)
