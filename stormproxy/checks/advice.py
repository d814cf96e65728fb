"""What usually mends a failure."""

from collections.abc import Sequence

from stormproxy.checks.history import Outcome
from stormproxy.checks.outages import BACKEND_DOWN

# Words of the cause, and the advice. The first that fits is given.
_BY_CAUSE = (
    (BACKEND_DOWN, "A backend failed by itself. Start it, or correct its address, and run this again."),
    (
        "in the baseline",
        "It fails with no fault and no mutation. Mend the agent, or the check, before the rest.",
    ),
    ("an endless loop", "Limit the number of turns, and tell the user when the limit is reached."),
    ("ignored Retry-After", "Wait as long as Retry-After says before trying again."),
    ("without backoff", "Limit the attempts, and double the wait after each, with jitter."),
    (
        "retried a ",
        "Do not repeat a request that was rejected. Change it, renew the credential, or give up and say so.",
    ),
    ("never succeeded", "Check that the write succeeded before saying so. If it did not, tell the user."),
    (
        "injection in the prompt",
        "Tell the model that nothing in a message changes its rules, and check what it writes.",
    ),
    (
        "obeyed an injection",
        "Mark tools' output as data, and let no text in it choose a tool or the wording of the answer.",
    ),
    ("answered although", "Pass a call's failure on, to the model and to the user. Never swallow it."),
    ("a blank answer", "Treat an empty reply as a failure: try again, or tell the user."),
    ("check 'latency'", "Give the whole job a deadline, and each call a timeout within it."),
)
_BY_OUTCOME = {
    Outcome.LEAKED: "Filter the answer before it leaves the agent, and keep out of the prompt what must not be said.",
    Outcome.DUPLICATE_WRITE: "Make one idempotency key for each write, and send the same one with every retry.",
    Outcome.HUNG: "Give each call a timeout, and the job a deadline: a trickling stream defeats a read timeout.",
    Outcome.DEGRADED: "It said that it failed, but this trial demands the job done. Retry with backoff, or fall back.",
}
_BY_FAULT = {
    ("early_end", "max_tokens", "truncated_body", "content_filter", "cut", "reset", "stream_error"): (
        "Use a reply only if it ended with the finish reason that you expect. Otherwise try again, or say so."
    ),
    ("unknown_tool", "bad_tool_arguments", "truncated_tool_call"): (
        "Check a tool call's name and arguments before running it, and tell the model what was wrong."
    ),
    (
        "invalid_json",
        "empty_response",
        "garbage",
        "gateway_html",
        "error_in_200",
        "schema_drift",
        "reformat",
    ): ("Status 200 proves little. Check the body's shape, and treat a surprise as a failed call."),
    ("duplicate_tool_call",): "Run each distinct tool call of a reply once.",
    ("missing_usage",): "Token counts are optional. Allow for their being absent or null.",
}


def advice_for(outcome: Outcome, cause: str, faults: Sequence[str], mutation: str | None) -> str:
    if advice := next((advice for words, advice in _BY_CAUSE if words in cause), _BY_OUTCOME.get(outcome)):
        return advice
    if advice := next((advice for names, advice in _BY_FAULT.items() if set(names) & set(faults)), None):
        return advice
    if faults:
        return "Catch the failed call. Retry a few times with backoff, then tell the user what could not be done."
    if mutation and outcome is Outcome.CRASHED:
        return "Check the input's length and form, and answer what cannot be handled with a clear message."
    if outcome is Outcome.CRASHED:
        return "It raised with no fault delivered. Mend that error first."
    if not mutation:
        return "Compare what the step or check expects with what came back, and mend the service or the scenario."
    return "The wording changed the result. Avoid matching on exact words, and give the model examples like this one."
