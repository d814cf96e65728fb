"""The order and arguments of a trial's tool calls, as arksim checks them."""

from collections.abc import Sequence
from typing import Annotated, Any, Self

from pydantic import Field, ValidationInfo, model_validator

from stormproxy.checks.base import Observation
from stormproxy.checks.invariants.base import Fact, Invariant, Text, Undecided
from stormproxy.checks.invariants.traffic import needs_traffic
from stormproxy.config.documents import ConfigModel, one_of
from stormproxy.core.text import excerpt
from stormproxy.history.calls import ToolUse


class ExpectedCall(ConfigModel):
    name: Text
    arguments: dict[str, Any] = Field(default_factory=dict)
    arg_match_mode: Annotated[str, one_of("argument mode", ("ignore", "exact", "partial"))] = "ignore"

    @model_validator(mode="after")
    def _note_idle_arguments(self, info: ValidationInfo) -> Self:
        if self.arguments and "arg_match_mode" not in self.model_fields_set:
            note = f"the `arguments` expected of {self.name} are not checked; add `arg_match_mode: partial`"
            (info.context or {}).get("notes", []).append(note)
        return self

    def fits(self, call: ToolUse) -> bool:
        given = call.arguments
        if self.arg_match_mode == "partial":
            given = {key: value for key, value in given.items() if key in self.arguments}
        return call.name == self.name and (self.arg_match_mode == "ignore" or given == self.arguments)


def calls_match(expected: Sequence[ExpectedCall], calls: Sequence[ToolUse], mode: str) -> bool:
    """As in arksim, an empty list always holds, and each expected call takes the first that fits."""
    if not expected:
        return True
    if mode == "within":
        return all(any(each.fits(call) for each in expected) for call in calls)
    if mode == "strict":
        return len(expected) == len(calls) and all(map(ExpectedCall.fits, expected, calls))
    left = list(calls)
    for each in expected:
        if (found := next(filter(each.fits, left), None)) is None:
            return False
        left.remove(found)
    return mode == "contains" or not left


class ToolCalls(Invariant):
    """The tool calls of the whole trial match a list."""

    expected: tuple[ExpectedCall, ...]
    match_mode: Annotated[str, one_of("match mode", ("strict", "unordered", "contains", "within"))] = (
        "unordered"
    )

    reads_answer = False

    def observe(self, trial: Observation) -> Fact:
        needs_traffic(trial)
        calls = [call for call in trial.history.tool_uses if call.is_named]
        wanted, seen = ", ".join(each.name for each in self.expected), ", ".join(map(str, calls))
        words = f"expected {wanted} ({self.match_mode}), and the calls were: {excerpt(seen or 'none', 300)}"
        return Fact(calls_match(self.expected, calls, self.match_mode), words)


class GoalMet(Invariant):
    """The suite's model finds that a conversation reached its goal."""

    required: bool = False
    """Without a model's verdict the trial is inconclusive, where otherwise the check is left out."""

    def applies_to(self, trial: Observation) -> bool:
        return self.required or trial.answer.goal is not None

    def observe(self, trial: Observation) -> Fact:
        if trial.answer.goal is None:
            raise Undecided("no model has judged the goal")
        met, why = trial.answer.goal
        return Fact(met, f"the model found the goal {'met' if met else 'not met'}: {excerpt(why, 200)}")


class StepsHold(Invariant):
    """Each step of a scenario meets its expectations."""

    def observe(self, trial: Observation) -> Fact:
        for step in trial.answer.steps:
            if step.status == "unknown":
                raise Undecided(f"step '{step.id}' could not be run: {step.detail}")
            if step.status == "failed":
                return Fact(False, f"at step '{step.id}', {step.detail}")
        return Fact(True, "every step held")
