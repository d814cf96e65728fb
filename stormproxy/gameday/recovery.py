"""How long the calls went on failing after the faults had stopped."""

from stormproxy.results.tallies import STEP_SECONDS, Tally

# The failure rate counts as back to normal when it is within this much of the usual one.
_MARGIN = 0.05


def recovery_seconds(after: Tally, since: float, usual_rate: float) -> float | None:
    """The time from `since` to the first good call after the failures, or None if they never let up.

    The failures end where their excess over the usual rate peaks, so that a stray one later does not move the end.
    """
    steps, tolerated = sorted(after.calls_by_step), usual_rate + _MARGIN
    excess = peak = 0.0
    last_bad: int | None = None
    for step in steps:
        excess += after.failed_by_step[step] - tolerated * after.calls_by_step[step]
        if excess > peak:
            peak, last_bad = excess, step
    if last_bad is None:
        return 0.0 if after.failed < after.calls else None
    good = (
        step for step in steps if step > last_bad and after.failed_by_step[step] < after.calls_by_step[step]
    )
    first = next(good, None)
    return None if first is None else round(max(0, first * STEP_SECONDS - since), 2)
