"""Wrong values that a tool gave, and that the agent put into a write."""

from collections.abc import Iterator

from stormproxy.checks.base import Level, Observation, Outcome, Violation, check, memoised
from stormproxy.core.text import excerpt
from stormproxy.faults.traits import Impact
from stormproxy.history import Call
from stormproxy.history.flows import carries, fields_of
from stormproxy.wire.json_values import as_text

_ADVICE = (
    "If a wrong value here would be costly, check it against a limit or a second source, or ask the user."
)


@check("unchecked_value", Outcome.WRONG, _ADVICE)
def unchecked_value(trial: Observation) -> Iterator[Violation]:
    usual = trial.baseline.writes if trial.baseline else ()
    for read in misleading_calls(trial):
        pairs = zip(fields_of(read.real_result or ""), fields_of(read.result), strict=False)
        for (path, right), (_, wrong) in (pair for pair in pairs if pair[0] != pair[1]):
            for write in trial.history.writes:
                is_chance = any(each.route == write.route and carries(each, wrong) for each in usual)
                if write.number > read.number and carries(write, wrong) and not is_chance:
                    name = path or "a figure"
                    evidence = (
                        f"{read.label} gave {name} as {excerpt(as_text(wrong), 60)} in place of "
                        f"{excerpt(as_text(right), 60)}, and {write.label} carried that."
                    ) + " It was held back." * (write.source == "proxy")
                    cause = f"the value of {name} from {read.name} flows unchecked into {write.name}"
                    yield Violation(cause, evidence, Level.ADVISORY, write)


@memoised
def misleading_calls(trial: Observation) -> list[Call]:
    """The calls in whose result a fault put a plausible wrong value."""
    return [call for call in trial.history.tool_calls if call.had(Impact.WRONG_VALUE)]
