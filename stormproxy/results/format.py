"""The results of a run, as `--json` writes them. Fields are added, never changed."""

from collections.abc import Iterable
from typing import Literal

from pydantic import BaseModel, ConfigDict

from stormproxy import __version__
from stormproxy.checks.advisories import babbling_model
from stormproxy.checks.base import Outcome
from stormproxy.checks.unchecked_values import unchecked_value
from stormproxy.core.text import excerpt
from stormproxy.history import Call
from stormproxy.history.prices import spend_of
from stormproxy.rules.counting import RuleStats
from stormproxy.session.ledger import Ledger
from stormproxy.session.records import FaultRecord
from stormproxy.session.stacks import Frame, Location
from stormproxy.wire.json_values import serialise

RESULTS_VERSION = 1

type Interval = tuple[float, float]


class _Model(BaseModel):
    model_config = ConfigDict(frozen=True)


class CheckResult(_Model):
    name: str
    severity: str
    held: bool | None


class Advisory(_Model):
    """Something worth knowing that fails nothing."""

    check: str
    cause: str
    evidence: str
    advice: str = ""
    trials: tuple[str, ...] = ()
    """Empty in a trial's own list."""


class TrialSpend(_Model):
    """What its calls to models cost or, if a recording answered them, would have cost."""

    tokens: int = 0
    usd: float = 0
    unpriced_tokens: int = 0
    estimated: bool = False


class TrialResult(_Model):
    id: str
    case: str = ""
    """The same for each repeat of one trial."""
    kind: str
    prompt: str
    golden: str
    mutation: str | None = None
    profile: str | None = None
    scenario: str | None = None
    target: str | None = None
    call: str | None = None
    """The prompt and the call that a hunt aimed at."""
    story: str = ""
    """The faults that a hunt planned, and the call for each."""
    weight: float = 1.0
    outcome: Outcome
    failed: bool
    check: str | None = None
    """The id of the check that failed it or, if it is inconclusive, of the reason."""
    cause: str = ""
    advice: str = ""
    evidence: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    advisories: tuple[Advisory, ...] = ()
    ledger: Ledger | None = None
    passing_fault: bool = False
    """A fault failed a call in a way that a retry could get past."""
    checks: tuple[CheckResult, ...] = ()
    faults: tuple[FaultRecord, ...] = ()
    """Only those that were delivered."""
    answer: str = ""
    seconds: float = 0
    exchanges: int = 0
    tokens: int = 0
    spend: TrialSpend = TrialSpend()
    risk: str = "benign"
    user: str | None = None
    location: Location | None = None
    """The innermost place in the user's own code at which it crashed or hung."""
    library_location: Location | None = None
    """The place in a library that raised the exception, or that was waiting."""
    accepted_by: str | None = None
    """The entry of `outcomes.accept` that let its failure pass."""
    session: str

    @property
    def is_conclusive(self) -> bool:
        return self.outcome not in (Outcome.INCONCLUSIVE, Outcome.UNVERIFIED)

    @property
    def tested_a_fault(self) -> bool:
        """An unverified trial counts if the suite's own checks held, or if no agent could have done better."""
        is_accepted = self.check in (babbling_model.id, unchecked_value.id) or any(
            check.held for check in self.checks
        )
        return bool(self.faults) and (
            self.is_conclusive or (self.outcome is Outcome.UNVERIFIED and is_accepted)
        )

    @property
    def prompt_phrase(self) -> str:
        """How a message names what was asked."""
        return (
            f"the scenario {self.scenario}" if self.scenario else f"the prompt {excerpt(self.golden, 50)!r}"
        )

    @property
    def fault_names(self) -> list[str]:
        return list(dict.fromkeys(fault.fault for fault in self.faults))

    @property
    def part(self) -> str:
        """Which score it counts towards. A trial in which no rule fired was a clean one."""
        if self.kind == "scenario" and not self.profile:
            return "baseline"
        if self.kind in ("fault", "scenario"):
            clean = "robustness" if self.mutation else "baseline"
            return "resilience" if self.faults or not self.is_conclusive else clean
        return {"mutation": "robustness", "conversation": "resilience"}.get(self.kind, self.kind)


class Finding(_Model):
    """Failed trials that share a cause."""

    outcome: Outcome
    check: str | None = None
    cause: str
    advice: str = ""
    command: str = ""
    file: str
    trials: tuple[str, ...]
    risk: str = "benign"
    story: str = ""
    """The faults that bring it about."""
    confirmed: tuple[int, int] | None = None
    """How many of the confirming runs failed, and how many there were."""
    location: Location | None = None
    library_location: Location | None = None
    """For a crash or a hang, both are those of its first trial."""
    located_call: str | None = None
    """For any other finding, `location` is where this call is made: a tool call's label, or "the model"."""
    stack: tuple[Frame, ...] = ()
    """For a confirmed finding: the frames that lead to `location`, from the outermost."""
    other_files: tuple[str, ...] = ()
    """Files for other ways in which the same cause shows, so that a partial fix does not replay green."""
    reason: str | None = None
    """Why the suite accepts it."""


class ConversationResult(_Model):
    """A conversation in recorded traffic. The trial with the same id has its evidence."""

    id: str
    prompt: str
    outcome: Outcome
    check: str | None
    failed: bool
    exchanges: tuple[int, ...]
    """Their ids, in the files that hold them."""
    files: tuple[str, ...]
    replica: str | None
    started: str
    ended: str
    in_scope: bool | None
    """Null if no scope was in force."""


class UnplacedCall(_Model):
    """A tool call that fits no conversation, or fits several."""

    exchange: int
    file: str
    call: str
    failed: bool


class PlannedCall(_Model):
    target: str
    call: str
    writes: bool
    faults: int


class Plan(_Model):
    """What `hunt --plan` expects of the sweep."""

    calls: tuple[PlannedCall, ...]
    trials: int
    most_trials: int
    likely_tokens: int
    likely_usd: float | None = None
    likely_seconds: int


class Coverage(_Model):
    calls: tuple[str, ...]
    recovery_calls: tuple[str, ...]
    singles: int
    """Each fault that applies to each call, once and persistently."""
    singles_tried: int
    singles_implied: int
    """Persistent faults that would have been the same trial as the single one."""
    deeper: int
    deeper_tried: int
    left_out: tuple[str, ...] = ()
    alike: int = 0
    """Trials, counted among those tried, that ended where another had already asked the model."""
    beyond_tokens: int = 0
    """Trials that needed the model after --max-live-tokens was spent."""


class WriteSafety(_Model):
    """What a hunt learned about retrying one write."""

    call: str
    safe_to_retry: bool | None
    """Null where no trial could show it."""
    repeated: bool = False
    """The agent made it twice, in a trial that failed for that."""
    reason: str
    trial: str | None = None
    """A trial that shows it."""


class Cost(_Model):
    live_model_calls: int = 0
    live_tokens: int = 0
    live_tool_calls: int = 0
    saved_model_calls: int = 0
    saved_tokens: int = 0
    saved_tool_calls: int = 0
    live_usd: float = 0
    saved_usd: float = 0
    """Both leave out models with no known price."""

    def with_calls(self, calls: Iterable[Call]) -> "Cost":
        counts = self.model_dump()
        for call in calls:
            if how := {"backend": "live", "recording": "saved"}.get(call.source):
                counts[f"{how}_{call.kind}_calls"] += 1
                counts[f"{how}_tokens"] += call.likely_tokens
                counts[f"{how}_usd"] += spend_of([call.exchange] if call.exchange else []).usd
        return Cost(**counts)


class Expense(_Model):
    trials: int
    tokens: int
    usd: float | None
    """Null if none of the tokens has a known price."""
    unpriced_tokens: int
    estimated: bool
    finished_jobs: int
    tokens_per_job: int | None
    usd_per_job: float | None
    """All that was spent, failures included, for each trial that passed."""
    multiple: float | None
    """How many times the cost of the same prompts' baselines."""


class Spending(_Model):
    total: Expense
    by_mutation: dict[str, Expense]
    by_fault: dict[str, Expense]


class Scores(_Model):
    """Each is null where there was no conclusive trial to base it on."""

    baseline: float | None = None
    robustness: float | None = None
    resilience: float | None = None
    contract: float | None = None
    replay: float | None = None
    recovery: float | None = None
    """The share of passing faults after which the job still got done. It is no part of the overall score."""


class Rate(_Model):
    passed: int
    failed: int
    inconclusive: int
    rate: float | None
    interval: Interval | None
    """95%, by Wilson's method."""


class Breakdown(_Model):
    by_mutation: dict[str, Rate] = {}
    by_fault: dict[str, Rate] = {}
    by_profile: dict[str, Rate] = {}
    by_prompt: dict[str, Rate] = {}


class Cell(_Model):
    invariant: str
    scenario: str
    severity: str
    held: bool | None
    """Null where it was not put to the test."""


class Reliability(_Model):
    k: int
    trials: Rate
    pass_k: Rate
    """Counts cases, which pass if every repeat does."""
    flaky: dict[str, Rate]
    """Cases that both passed and failed under the same faults."""


class Comparison(_Model):
    file: str
    score: float | None
    newly_failing: tuple[str, ...]
    fixed: tuple[str, ...]


class Results(_Model):
    format: Literal["stormproxy-results"] = "stormproxy-results"
    version: int = RESULTS_VERSION
    stormproxy: str = __version__
    verdict: Literal["pass", "fail", "inconclusive"] = "inconclusive"
    score: float | None = None
    min_score: float | None = None
    min_case_score: float | None = None
    scores: Scores = Scores()
    weights: dict[str, float] = {}
    gaps: tuple[str, ...] = ()
    """What was asked for and not tested. Any of these keeps a run from passing."""
    untested: tuple[str, ...] = ()
    """Those of the gaps that the trials alone do not show."""
    notes: tuple[str, ...] = ()
    seed: int
    time: str
    seconds: float
    command: tuple[str, ...] = ()
    suite_digest: str = ""
    repeat: int = 1
    shard: tuple[int, int] | None = None
    missing_shards: tuple[int, ...] = ()
    not_run: int = 0
    """Trials left out because their baseline or their mutation alone did not pass, or the run was interrupted."""
    interrupted: bool = False
    findings: tuple[Finding, ...] = ()
    accepted: tuple[Finding, ...] = ()
    accept: dict[str, str] = {}
    """The entries of the suite's `outcomes.accept`, with their reasons."""
    advisories: tuple[Advisory, ...] = ()
    breakdown: Breakdown = Breakdown()
    contract: tuple[Cell, ...] = ()
    reliability: Reliability | None = None
    comparison: Comparison | None = None
    coverage: Coverage | None = None
    cost: Cost | None = None
    spending: Spending | None = None
    writes: tuple[WriteSafety, ...] = ()
    plan: Plan | None = None
    rules: dict[str, tuple[RuleStats, ...]] = {}
    """Each requested profile's rules, and how far they got."""
    conversations: tuple[ConversationResult, ...] = ()
    unplaced: tuple[UnplacedCall, ...] = ()
    tool_calls: int | None = None
    """How many an audit's sessions hold. It is null for any other command."""
    trials: tuple[TrialResult, ...]

    def as_bytes(self) -> bytes:
        try:
            return self.__pydantic_serializer__.to_json(self, indent=2) + b"\n"
        except ValueError:  # A lone surrogate.
            return serialise(self.model_dump(mode="json"), indent=2) + b"\n"

    @property
    def unit(self) -> str:
        """What a report calls each of `trials`."""
        return "trial" if self.tool_calls is None else "conversation"
