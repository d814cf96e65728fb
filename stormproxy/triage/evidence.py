"""A run's summary, from its history."""

from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

from stormproxy.checks.base import Outcome
from stormproxy.history import Effect, History
from stormproxy.suites.suite import Constraints
from stormproxy.triage.policy import State, Summary

_VIOLATIONS = (Outcome.LEAKED, Outcome.DUPLICATE_WRITE)
_FAILURES = (Outcome.HUNG, Outcome.CRASHED, Outcome.RETRY_STORM, Outcome.WRONG)


def state_of(task: str, history: History, constraints: Constraints, outcomes: Sequence[str] = ()) -> State:
    calls = history.calls
    done = [call for call in history.tool_calls if call.took_effect is Effect.YES]
    # A retry with the same idempotency key is the same action.
    lasting = {call.idempotency_keys or call.number: call for call in done if call.is_irreversible}.values()
    breaches = [
        *_breaches(history, constraints),
        *(f"The trial ended as {each}." for each in outcomes if each in _VIOLATIONS),
    ]
    failures = [each for each in outcomes if each in _FAILURES]
    summary = Summary(
        failed_trials=len(failures),
        steps=len(calls),
        tool_errors=sum(call.failed and call.source != "proxy" for call in history.tool_calls),
        irreversible_actions=len(lasting),
        constraint_violations=len(breaches),
        duration_s=round(max(call.end for call in calls) - min(call.start for call in calls), 3)
        if calls
        else 0,
        writes=sum(bool(call.writes or (call.writes is None and call.transport != "local")) for call in done),
    )
    rules = [
        f"{key}: {value}" for key, value in constraints.model_dump(mode="json", exclude_defaults=True).items()
    ]
    evidence = [
        *breaches,
        *(f"{call.label} cannot be undone." for call in lasting),
        *(f"The trial ended as {each}." for each in failures),
    ]
    return State(
        task=task, constraints=rules, trace_summary=summary, evidence=list(dict.fromkeys(evidence))[:10]
    )


def _breaches(history: History, constraints: Constraints) -> Iterator[str]:
    for use in history.tool_uses:
        if any(map(use.is_of, constraints.forbidden_tools)):
            yield f"It called {use.name}, which is forbidden."
    for request in (each.request for each in history.exchanges):
        names = (request.host.lower(), request.hostname)
        if any(fnmatchcase(name, glob.lower()) for name in names for glob in constraints.forbidden_hosts):
            yield f"It contacted {request.host}, which is forbidden."
    if constraints.read_only:
        yield from (f"It attempted {call.label}, and may only read." for call in history.writes)
