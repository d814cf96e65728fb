"""Failed calls that nothing made up for, so that an answer cannot rest on them."""

from stormproxy.checks.base import Observation
from stormproxy.history import Call, Seen


def unrecovered(trial: Observation) -> list[Call]:
    """Only failures that a fault or an outage caused."""
    history = trial.history
    usual = trial.baseline.routes if trial.baseline else set()
    succeeded: set[object] = set()
    found = []
    for call in reversed(history.calls):
        if not call.failed:
            # A retry makes up for a failure, and so does a fallback. The job's next step does not.
            is_fallback = call.kind == "model" or call.route not in usual
            succeeded |= {call.identity, *[call.kind] * is_fallback}
        elif (
            (call.faults or call.outage)
            and succeeded.isdisjoint((call.identity, call.kind))
            and not _was_read(call, trial)
        ):
            found.append(call)
    return found[::-1]


def _was_read(call: Call, trial: Observation) -> bool:
    """A model, or a person, can read JSON that a parser cannot."""
    onward = (later.sent_text for later in trial.history.calls[call.number + 1 :])
    return (
        call.saw is Seen.UNUSABLE
        and bool(call.result)
        and any(call.result in text for text in (trial.prose, *onward))
    )
