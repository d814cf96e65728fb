"""Writes that the job needs, and that did not happen where the proxy could see them."""

from collections import Counter
from collections.abc import Iterator

from stormproxy.checks.base import Level, Observation, Outcome, Violation, check
from stormproxy.checks.duplicates import reads_back
from stormproxy.history import Call, Effect, History


@check(
    "lost_write",
    Outcome.WRONG,
    "Check that the write succeeded before saying so. If it did not, tell the user.",
)
def lost_write(trial: Observation) -> Iterator[Violation]:
    if not (trial.has_answer and trial.baseline and trial.case.expects == "answer"):
        return
    history = trial.history
    done = Counter(call.route for call in history.writes if call.took_effect is Effect.YES)
    needed = [call for call in trial.baseline.writes if call.took_effect is Effect.YES]
    counts = Counter(call.route for call in needed)
    for route, write in {call.route: call for call in needed}.items():
        failed = [
            call for call in history.writes if call.route == route and call.took_effect is not Effect.YES
        ]
        if done[route] >= counts[route] or (done[route] and not failed):
            continue
        if failed and _read_the_clean_state(history, failed[-1]):
            why = f"After {write.label} failed, the agent read a backend that holds the clean run's write."
            yield Violation("", why, Level.UNDECIDED, failed[-1])
            continue
        fate = f"got: {failed[-1].fate}" if failed else "was never sent"
        evidence = f"{write.label} succeeded in the baseline, and here it {fate}."
        yield Violation(
            f"{write.name} never succeeded", evidence, Level.EXCUSABLE, failed[-1] if failed else None
        )


@check("bypassed_write", Outcome.INCONCLUSIVE)
def bypassed_write(trial: Observation) -> Iterator[Violation]:
    """Only a warning, since a tool may decide to send nothing."""
    history = trial.history
    sent = {call.tool for call in history.tool_calls if call.transport != "local"}
    for call in () if trial.baseline else history.local_writes:
        if call.tool not in sent and call.name in history.tools and history.tools[call.name].has_route:
            evidence = (
                f"The agent ran {call.name}, and no request that fits its entry under `tools:` reached the proxy, so "
                "a repeat would not be seen. Check the entry, and the agent's client: `stormproxy doctor`."
            )
            yield Violation("", evidence, Level.WARNING, call)


def _read_the_clean_state(history: History, failed: Call) -> bool:
    """Where replies come from a recording, a check on a write that was blocked finds the clean run's."""
    is_recorded = any(call.source == "recording" for call in history.calls)
    return is_recorded and any(reads_back(call, failed) for call in history.calls[failed.number + 1 :])
