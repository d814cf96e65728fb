"""Requests that the agent itself broke while it dealt with a fault."""

from collections.abc import Iterator

from stormproxy.checks.base import Observation, Outcome, Violation, check
from stormproxy.core.text import excerpt

_ADVICE = "Keep the conversation valid after a failure: give every tool call a result, and store no half-built message."


@check("broken_request", Outcome.WRONG, _ADVICE)
def broken_request(trial: Observation) -> Iterator[Violation]:
    history = trial.history
    hit = next((call for call in history.calls if call.faults), None)
    if hit is None or (trial.baseline and any(call.was_rejected for call in trial.baseline.model_calls)):
        return
    # A provider that keeps the conversation never saw a stuck model's replies, and may rightly reject their ids.
    if any(call.is_stuck for call in history.model_calls):
        return
    # An agent that mends its request and goes on has recovered.
    last_by_turn = {call.turn: call for call in history.model_calls}
    for call in last_by_turn.values():
        if call.was_rejected and call.number > hit.number:
            evidence = (
                f"After {hit.label} got {hit.fate}, the model's backend rejected the agent's own request "
                f"with {call.status}: '{excerpt(call.result, 200)}'."
            )
            yield Violation("sends the model a broken request after a fault", evidence, call=call)
            return
