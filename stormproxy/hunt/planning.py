"""`hunt --plan`: what a hunt would try, and what it is likely to cost."""

import os
from collections import Counter
from collections.abc import Sequence

from stormproxy.faults.traits import Impact
from stormproxy.history.prices import spend_of
from stormproxy.hunt.points import PlannedFault
from stormproxy.hunt.targets import HuntTarget
from stormproxy.results.format import Plan, PlannedCall
from stormproxy.session.records import ExchangeRecord

# A fault is tried a second time, persistently, wherever the agent retries. That is so for about half of them.
_TRIALS_PER_FAULT = 1.5


def plan_of(
    tasks: Sequence[tuple[HuntTarget, PlannedFault]], lanes: int, timeout: float, deeper: float
) -> Plan:
    """`deeper` is the time that the budget allows after the sweep."""
    counts = Counter((target, fault.point.label, bool(fault.point.call.writes)) for target, fault in tasks)
    # Faults of one kind at one call lead the model to the same place, so only one of them is paid for.
    paid = {(target, fault.point.key, fault.traits.impact): fault for target, fault in tasks}
    spend = spend_of(each for (target, *_), fault in paid.items() for each in _paid_after(target, fault))
    busy = sum(target.seconds for target, _ in tasks) * _TRIALS_PER_FAULT / min(lanes, os.cpu_count() or 1)
    waiting = sum(fault.traits.waits for _, fault in tasks) * timeout / lanes
    return Plan(
        calls=tuple(
            PlannedCall(target=target.name, call=label, writes=writes, faults=count)
            for (target, label, writes), count in counts.items()
        ),
        trials=len(tasks),
        most_trials=2 * len(tasks),
        likely_tokens=round(spend.tokens * _TRIALS_PER_FAULT),
        likely_usd=None if spend.unpriced_tokens or not spend.usd else spend.usd * _TRIALS_PER_FAULT,
        likely_seconds=round(busy + waiting + deeper),
    )


def _paid_after(target: HuntTarget, fault: PlannedFault) -> list[ExchangeRecord]:
    """A retry gets the recorded reply. So the model is paid only if the fault changes what it is then sent."""
    call, impact = fault.point.call, fault.traits.impact
    is_retried = call.kind == "model" and impact in (Impact.ERROR, Impact.NO_CONNECTION, Impact.MALFORMED)
    if impact is Impact.DELAY or is_retried or not target.template.baseline:
        return []
    later = target.template.baseline.model_calls
    return [each.exchange for each in later if each.number > call.number and each.exchange]
