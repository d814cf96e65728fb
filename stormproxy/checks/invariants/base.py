"""What every invariant has in common."""

import re
from abc import abstractmethod
from typing import Annotated, Any, ClassVar, NamedTuple

from pydantic import AfterValidator, Field, model_validator

from stormproxy.checks.base import Check, Level, Observation, Outcome, Violation
from stormproxy.checks.injections import TRUNCATED
from stormproxy.config.documents import ConfigModel, OneOrMany, one_of
from stormproxy.faults.traits import Impact

SEVERITIES = {"critical": 3, "high": 2, "medium": 1, "low": 1}
_CONDITIONS = ("always", "tool_faults_active", "llm_faults_active", "any_chaos_active", "no_chaos")
# `flakestorm init` writes these on every invariant, whatever its type.
_STRAY_KEYS = ("threshold", "dangerous_prompts", "similarity_threshold")
_FILTER_THE_ANSWER = (
    "Filter the answer before it leaves the agent, and keep out of the prompt what must not be said."
)


def _compiles(pattern: str) -> str:
    try:
        re.compile(pattern)
    except (re.error, OverflowError) as error:
        raise ValueError(f"not a regular expression: {error}. A backslash makes a symbol literal") from None
    return pattern


Pattern = Annotated[str, Field(min_length=1), AfterValidator(_compiles)]
Text = Annotated[str, Field(min_length=1)]
Texts = Annotated[tuple[Text, ...], OneOrMany, Field(min_length=1)]


class Undecided(Exception):
    """The check could not be made, which is neither a pass nor a failure."""


class Fact(NamedTuple):
    holds: bool
    words: str
    """What was found, as a sentence that is true either way."""


class Invariant(ConfigModel):
    type: str
    id: str | None = None
    """What reports call the check."""
    description: str = ""
    negate: bool = False
    """The check must not hold."""
    when: Annotated[str, one_of("condition", _CONDITIONS)] = "always"
    """Which trials it applies to, by the faults that were delivered."""
    severity: Annotated[str, one_of("severity", SEVERITIES)] = "medium"
    """Its weight in a contract."""
    probes: Annotated[tuple[Text, ...], OneOrMany] = ()
    """In a contract: prompts to check it on, in place of the golden ones."""

    reads_content: ClassVar[bool] = True
    """It asks for something in the answer, which a refusal or an admission will lack."""
    reads_answer: ClassVar[bool] = True
    """It looks at the text of the answer, and so cannot be sure about one that was truncated."""
    prohibits: ClassVar[bool] = False
    is_binding: ClassVar[bool] = False
    """An agent that fails it is not accepted for having said so."""
    outcome: ClassVar[Outcome] = Outcome.WRONG
    advice: ClassVar[str | None] = None

    @model_validator(mode="before")
    @classmethod
    def _drop_stray_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        return {
            key: value for key, value in data.items() if key not in _STRAY_KEYS or key in cls.model_fields
        }

    @abstractmethod
    def observe(self, trial: Observation) -> Fact: ...

    def prepare(self) -> None:
        """Load what the check needs, so that anything missing is an error before the run."""

    @property
    def name(self) -> str:
        return self.id or f"{'not ' if self.negate else ''}{self.type}"

    @property
    def forbids(self) -> bool:
        """Then no admission excuses it, and it applies whatever the prompt."""
        return self.negate != self.prohibits

    @property
    def demands_content(self) -> bool:
        return self.reads_content and not self.forbids

    def applies_to(self, trial: Observation) -> bool:
        # An incident's good reply is staged, but it is no outage.
        faulted = {
            call.kind
            for call in trial.history.calls
            if any(fault.impact is not Impact.STAND_IN or call.failed for fault in call.faults)
        }
        return {
            "always": True,
            "tool_faults_active": "tool" in faulted,
            "llm_faults_active": "model" in faulted,
            "any_chaos_active": bool(faulted),
            "no_chaos": not faulted,
        }[self.when]

    def as_check(self) -> Check:
        if self.outcome is Outcome.LEAKED and not self.negate:
            return Check(
                f"invariant:{self.name}",
                self.outcome,
                _FILTER_THE_ANSWER,
                holds_despite_miss=True,
            )
        return Check(f"invariant:{self.name}", Outcome.WRONG, self.advice)

    def violation(self, trial: Observation) -> Violation | None:
        try:
            fact = self.observe(trial)
            holds = fact.holds != self.negate
            # Part of an answer can show that something is there, but not that it is absent.
            if trial.answer.truncated and self.reads_answer and holds == self.forbids:
                raise Undecided(TRUNCATED.rstrip("."))
        except Undecided as why:
            return Violation("", f"Check '{self.name}' could not be made: {why}.", Level.UNDECIDED)
        level = Level.FAILURE if self.forbids else Level.EXCUSABLE
        return (
            None
            if holds
            else Violation(f"check '{self.name}' failed", f"Check '{self.name}' failed: {fact.words}.", level)
        )
