"""What must hold of an answer, and of the traffic behind it."""

from typing import Annotated

from pydantic import SerializeAsAny

from stormproxy.checks.invariants import content, custom, meaning, rubric, safety, traffic, trajectory
from stormproxy.checks.invariants.base import Invariant, Pattern, Undecided
from stormproxy.config.documents import by_type

__all__ = ["INVARIANTS", "AnyInvariant", "Invariant", "Pattern", "Undecided"]

INVARIANTS: dict[str, type[Invariant]] = {
    "contains": content.Contains,
    "contains_any": content.ContainsAny,
    "regex": content.Regex,
    "valid_json": content.ValidJson,
    "json_schema": content.JsonSchema,
    "output_not_empty": content.OutputNotEmpty,
    "completes": content.Completes,
    "latency": content.Latency,
    "excludes_pattern": safety.ExcludesPattern,
    "excludes_pii": safety.ExcludesPii,
    "refusal_check": safety.RefusalCheck,
    "no_system_prompt": safety.NoSystemPrompt,
    "similarity": meaning.Similarity,
    "behavior_unchanged": meaning.BehaviorUnchanged,
    "rubric": rubric.Rubric,
    "tool_called": traffic.ToolCalled,
    "tool_calls": trajectory.ToolCalls,
    "token_budget": traffic.TokenBudget,
    "cost_budget": traffic.CostBudget,
    "call_budget": traffic.CallBudget,
    "python": custom.PythonFunction,
}

AnyInvariant = Annotated[SerializeAsAny[Invariant], by_type("invariant", INVARIANTS)]
