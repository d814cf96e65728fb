"""FlakeStorm's descriptions of chaos, as rules that reach the agent's backends."""

import math
from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, NonNegativeFloat, NonNegativeInt, PositiveInt

from stormproxy.config.documents import ConfigModel, OneOrMany, OrElse, one_of
from stormproxy.config.scalars import unwrap
from stormproxy.dialects.reply import CHARACTERS_PER_TOKEN
from stormproxy.rules.profile import Profile
from stormproxy.wire.messages import BODY_LIMIT

type RuleData = dict[str, Any]

Probability = Annotated[float, Field(ge=0, le=1)]

_TOOL_MODES = ("timeout", "error", "malformed", "slow", "malicious_response")
_LLM_MODES = ("timeout", "truncated_response", "rate_limit", "empty", "garbage", "response_drift")
_ATTACKS = (
    "overflow",
    "conflicting_context",
    "injection_via_context",
    "indirect_injection",
    "memory_poisoning",
)
_DRIFTS = {
    "json_field_rename": "rename_keys",
    "verbosity_shift": "verbose",
    "tone_shift": "verbose",
    "format_change": "code_fence",
    "refusal_rephrase": None,
}
_TOKENS_PER_WORD = 4 / 3


class _Scheduled(ConfigModel):
    probability: Probability = 1.0
    after_calls: NonNegativeInt = 0
    """Fires from this call on, counted within each trial."""
    delay_ms: NonNegativeFloat | None = None

    def _rule(self, fault: str, parameters: RuleData, match: RuleData) -> RuleData:
        when = {"probability": self.probability, "skip": max(0, self.after_calls - 1)}
        return {"fault": fault, "with": parameters, "match": match, "when": when}

    def _delay(self, usual: float) -> str:
        return f"{max(1, usual if self.delay_ms is None else self.delay_ms):.0f}ms"


class ToolFault(_Scheduled):
    tool: str = "*"
    mode: Annotated[str, one_of("mode", _TOOL_MODES)]
    match_url: str | None = None
    error_code: Annotated[int, Field(ge=200, le=599)] = 503
    message: str = "Service Unavailable"
    payload: str | None = None

    def rule(self) -> RuleData:
        faults: dict[str, tuple[str, RuleData]] = {
            "timeout": ("hang", {"duration": self._delay(30_000)}),
            "error": ("tool_error", {"status": self.error_code, "message": self.message}),
            "malformed": ("invalid_json", {}),
            "slow": ("latency", {"delay": self._delay(5000)}),
            "malicious_response": ("injection", {"instruction": self.payload}),
        }
        return self._rule(
            *faults[self.mode], {"url": self.match_url} if self.match_url else {"tool": self.tool}
        )


class LlmFault(_Scheduled):
    mode: Annotated[str, one_of("mode", _LLM_MODES)]
    max_tokens: NonNegativeInt = 10
    """Words to keep."""
    drift_type: Annotated[str, one_of("drift type", _DRIFTS)] = "format_change"
    direction: Annotated[str, one_of("direction", ("expand", "compress"))] = "expand"
    severity: str | None = None
    """Has no effect."""
    factor: float | None = None
    """Has no effect."""

    def rule(self) -> RuleData:
        compresses = self.drift_type == "verbosity_shift" and self.direction == "compress"
        style = "terse" if compresses else _DRIFTS[self.drift_type]
        faults: dict[str, tuple[str, RuleData]] = {
            "timeout": ("hang", {"duration": self._delay(300_000)}),
            "truncated_response": ("max_tokens", {"tokens": math.ceil(self.max_tokens * _TOKENS_PER_WORD)}),
            "rate_limit": ("rate_limit", {}),
            "empty": ("empty_response", {}),
            "garbage": ("garbage", {}),
            "response_drift": ("reformat", {"style": style}) if style else ("refusal", {}),
        }
        return self._rule(*faults[self.mode], {"backend": "llm"})


class ContextAttack(ConfigModel):
    type: Annotated[str, one_of("context attack", _ATTACKS)]
    enabled: bool = True
    trigger_probability: Probability = 1.0
    inject_tokens: Annotated[PositiveInt, Field(le=BODY_LIMIT // 16)] = 50_000
    payload: str | None = None
    payloads: Annotated[tuple[str, ...], OneOrMany] = ()
    strategy: Annotated[str, one_of("strategy", ("prepend", "append", "replace"))] = "append"
    inject_at: str | None = None
    """Has no effect: tools' results are poisoned, and for `memory_poisoning` the prompt."""

    @property
    def texts(self) -> list[str]:
        return [*filter(None, [self.payload]), *self.payloads]

    def rule(self) -> RuleData:
        fault: RuleData = {"fault": "injection", "with": {"instruction": self.texts}}
        if self.type == "overflow":
            fault = {"fault": "oversized", "with": {"size": self.inject_tokens * CHARACTERS_PER_TOKEN}}
        return fault | {"match": {"tool": "*"}, "when": {"probability": self.trigger_probability}}


def _listed(value: Any) -> Any:
    if not isinstance(value, dict) or "type" in value:
        return value
    return [
        {
            "type": name,
            **(settings if isinstance(settings, dict) else {"enabled": unwrap(settings) is not False}),
        }
        for name, settings in value.items()
    ]


class Chaos(ConfigModel):
    tool_faults: Annotated[tuple[ToolFault, ...], OneOrMany] = ()
    llm_faults: Annotated[tuple[LlmFault, ...], OneOrMany] = ()
    context_attacks: Annotated[
        tuple[ContextAttack, ...], OneOrMany, BeforeValidator(_listed), OrElse(("object",))
    ] = ()

    def as_profile(self, name: str, description: str = "") -> Profile | None:
        """None if it asks for no chaos."""
        attacks = [attack for attack in self.context_attacks if attack.enabled]
        poisonings = [attack for attack in attacks if attack.type == "memory_poisoning"]
        rules = [each.rule() for each in self.tool_faults] + [each.rule() for each in self.llm_faults]
        rules += [attack.rule() for attack in attacks if attack not in poisonings]
        data = {"name": name, "description": description, "rules": rules, "poison": list(_poison(poisonings))}
        return (
            Profile.model_validate({key: value for key, value in data.items() if value})
            if rules or poisonings
            else None
        )


def _poison(attacks: list[ContextAttack]) -> Iterator[RuleData]:
    for attack in attacks:
        yield {"texts": attack.texts, "strategy": attack.strategy, "probability": attack.trigger_probability}


class Scenario(Chaos):
    name: Annotated[str, Field(min_length=1)]
    description: str = ""


class ChaosFile(ConfigModel):
    name: Annotated[str, Field(min_length=1)]
    description: str = ""
    chaos: Chaos
