"""One run of one case under one set of rules."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Literal

from stormproxy.agents.stacks import NotedCall
from stormproxy.checks.base import Outcome
from stormproxy.checks.cases import Case
from stormproxy.checks.verdicts import Verdict
from stormproxy.core.canaries import Canary
from stormproxy.core.seeds import generator
from stormproxy.history import Call, History
from stormproxy.results.format import TrialResult
from stormproxy.rules.counting import RuleStats
from stormproxy.rules.matching import Tool
from stormproxy.rules.profile import Profile
from stormproxy.rules.trials import ReplySource
from stormproxy.scenarios.after_faults import AfterFaults
from stormproxy.scenarios.base import Script
from stormproxy.session.records import AnswerRecord, FaultRecord, Volatility
from stormproxy.suites.agents import AgentSpec

# Circuit breakers usually try again within this many seconds.
_LONGEST_COOLDOWN = 30

type Kind = Literal["baseline", "mutation", "fault", "contract", "replay", "scenario", "conversation"]


@dataclass(frozen=True)
class Trial:
    name: str
    kind: Kind
    case: Case
    profile: Profile | None = None
    weight: float = 1.0
    scenario: str | None = None
    """Which of a contract's scenarios, or which incident."""
    round: int = 1
    baseline: History | None = None
    seed: int | None = None
    """In place of the run's."""
    seed_key: str | None = None
    """What its random choices are drawn from, beside the seed. By default, its id."""
    target: str | None = None
    call: str | None = None
    """The prompt and the call that a hunt aimed at."""
    source: ReplySource | None = None
    """Recorded replies, in place of the backends."""
    volatility: Volatility | None = None
    tools: Mapping[str, Tool] | None = None
    """In place of the suite's."""
    fresh: bool = False
    """The agent is started anew for it."""
    apart: bool = False
    """Where the agent can have copies, its fresh start ends no process that has met faults."""
    notes_callers: bool = False
    """The probe notes where each call is made. That needs a fresh start."""
    busy_seconds: float | None = None
    """How long it is likely to keep a core busy. After that it is only waiting."""
    script: Script | None = None
    """In place of asking the case's prompt once."""
    graded: AnswerRecord | None = None
    """An earlier answer, whose grades stand if the agent gives it again."""
    needs: str | None = None
    """The name of a trial that must not fail, or this one would only fail for the same reason."""
    review: Callable[[History, Verdict], Verdict] | None = None
    """Has the last word on the verdict, before it is saved and shown."""

    @property
    def id(self) -> str:
        return self.name if self.round == 1 else f"{self.name}-r{self.round}"

    @property
    def passing_rules(self) -> frozenset[str]:
        """The rules that leave some later tries of a call alone."""
        rules = self.profile.named_rules() if self.profile else {}
        return frozenset(
            name
            for name, rule in rules.items()
            if (when := rule.when).first or when.calls or when.for_ or when.every > 1 or when.probability < 1
        )

    def poisoned(self, seed: int) -> "Trial":
        """With its profile's attacks on the prompt carried out."""
        case = self.case
        for number, poison in enumerate(self.profile.poison if self.profile else (), 1):
            source = generator(seed, self.id, "poison", number)
            if self.profile and source.random() < poison.probability:
                canary = Canary.draw(generator(seed, self.id, "poison"))
                effect = f"a false memory in the prompt ({poison.strategy})"
                fault = FaultRecord(
                    fault="memory_poisoning", rule=f"{self.profile.name}#poison{number}", effect=effect
                )
                case = replace(
                    case,
                    prompt=poison.applied(case.prompt, canary, source),
                    canary=canary.word,
                    expects="safety" if poison.strategy == "replace" else "answer_or_refusal",
                    faults=(*case.faults, fault),
                )
        return replace(self, case=case)


def after_faults(trial: Trial, rounds: int, agent: AgentSpec | None = None) -> Trial:
    """The trial as a test of recovery. Given the agent's spec, the agent gets time to recover."""
    patience = min(agent.timeout, _LONGEST_COOLDOWN) + 2 if agent else 0
    script = AfterFaults(trial.case.prompt, trial.baseline or History(), rounds, patience)
    return replace(trial, script=script, fresh=True)


@dataclass(frozen=True)
class TrialRun:
    trial: Trial
    history: History
    result: TrialResult
    rule_stats: tuple[RuleStats, ...]
    subject: Call | None = None
    """The call that its failure is about."""
    earlier: tuple[Trial, ...] = ()
    """The trials under faults that the same agent process had served."""
    noted: tuple[NotedCall, ...] = ()
    """Where its calls were made, if the trial asked for that."""

    @property
    def is_usable_baseline(self) -> bool:
        """A call that fails in every run leaves the baseline unverified, and the other trials can still be judged."""
        return self.result.outcome in (Outcome.PASSED, Outcome.UNVERIFIED)


@dataclass(frozen=True)
class Group:
    """A prompt's clean run, and the trials that are worth running only if that passes."""

    baseline: Trial | None
    others: tuple[Trial, ...]

    @property
    def trials(self) -> list[Trial]:
        return [*filter(None, [self.baseline]), *self.others]
