"""Keeps a trial open while its agent may still be at work, so that a late call counts in the trial that caused it."""

import asyncio
import time

from stormproxy.proxy.accounting import Accounting
from stormproxy.proxy.lanes import Lane

# An agent goes from one call to the next, or from its last call to its answer, in less time than this.
_QUIET_SECONDS = 0.5
# A call that ends this soon after the answer was only waiting for the agent's hang-up to arrive.
_HANGING_UP = 0.1


async def wait_for_late_calls(lane: Lane, accounting: Accounting, patience: float) -> None:
    """Called as the agent answers. It returns at once unless a call is open, or the agent was between two tries."""
    scope, now = lane.scope, time.monotonic()
    answered, deadline = now, now + patience
    seen = lane.last_request
    await accounting.catch_up(scope)
    last = max(scope.records, key=lambda record: record.ended_at, default=None)
    silence = now - scope.started - last.ended_at if last else 0
    was_backing_off = last and last.spoiled and silence > _QUIET_SECONDS
    quiet_until = now + 2 * silence + _QUIET_SECONDS if was_backing_off else now
    while (now := time.monotonic()) < deadline:
        # A call that a fault holds for longer than we would wait is not worth waiting for.
        is_busy = any(each.call.ends_by_itself and each.wakes_at < deadline for each in scope.open)
        if lane.last_request != seen or (is_busy and now > answered + _HANGING_UP):
            seen, quiet_until = lane.last_request, now + _QUIET_SECONDS
        elif not is_busy and now >= quiet_until:
            return
        await asyncio.sleep(0.01)
