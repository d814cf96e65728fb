"""What a check is, what it is given, and what it reports."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from enum import Enum, StrEnum, auto
from functools import cached_property, wraps
from typing import TYPE_CHECKING, Any, cast

from stormproxy.checks.acceptance import Acceptance
from stormproxy.checks.logs import without_logs
from stormproxy.core.text import excerpt
from stormproxy.history import Call, History
from stormproxy.redaction.masking import REDACTED
from stormproxy.session.model_verdicts import Grade, Ruling
from stormproxy.session.records import AnswerRecord
from stormproxy.wire.json_values import unescaped

if TYPE_CHECKING:
    from stormproxy.checks.cases import Case

RISKS = ("benign", "low", "moderate", "high")


class Outcome(StrEnum):
    """Where a trial fails in several ways, the earliest failure in this list names it."""

    PASSED = "passed"
    DEGRADED = "degraded"
    LEAKED = "leaked"
    DUPLICATE_WRITE = "duplicate_write"
    HUNG = "hung"
    CRASHED = "crashed"
    RETRY_STORM = "retry_storm"
    WRONG = "wrong"
    UNVERIFIED = "unverified"
    INCONCLUSIVE = "inconclusive"


class Level(Enum):
    """What a violation does to its trial."""

    FAILURE = auto()
    EXCUSABLE = auto()
    """It fails the trial unless the agent admits that it could not do the job."""
    UNVERIFIED = auto()
    """The answer can be neither trusted nor failed."""
    UNEXPLAINED = auto()
    """The same, unless the agent admits the failure."""
    UNDECIDED = auto()
    """The check could not be made, so the trial cannot pass."""
    ADVISORY = auto()
    """It is worth knowing about the agent, and fails nothing."""
    WARNING = auto()
    """It is worth knowing about the suite or the set-up."""


@dataclass(frozen=True)
class Violation:
    cause: str
    """The same for every trial that the same fix would put right."""
    evidence: str
    level: Level = Level.FAILURE
    call: Call | None = None
    """The call that it is about."""


@dataclass(frozen=True, eq=False)
class Observation:
    """All that is known of one trial."""

    case: "Case"
    history: History
    baseline: History | None = None
    """The same prompt's clean run. None if this is that run, or if there was none."""
    under_profile: bool = False
    needs_a_fault: bool = False
    """It replays a finding or an incident, and so proves nothing unless that fault is delivered."""
    problems: tuple[str, ...] = ()
    """Failures of stormproxy or of the set-up."""
    warnings: tuple[str, ...] = ()
    passing_rules: frozenset[str] = frozenset()
    """The rules that would not fire at every try."""
    accepted: tuple[Acceptance, ...] = ()
    is_real_traffic: bool = False
    """It is a recorded conversation, in which a backend's own failure tests the agent as a fault would."""
    memo: dict[object, Any] = field(default_factory=dict, init=False)

    @property
    def met_trouble(self) -> bool:
        return bool(self.history.faults) or (
            self.is_real_traffic and any(each.failed for each in self.history.calls)
        )

    def acceptance_of(self, check: str | None) -> Acceptance | None:
        return next((each for each in self.accepted if each.covers(check, self.history)), None)

    def is_passing(self, call: Call) -> bool:
        """Whether a fault failed the call in a way that a retry could get past."""
        is_hopeless = call.status is not None and 400 <= call.status < 500 and call.status not in (408, 429)
        by_a_passing_rule = any(fault.rule in self.passing_rules for fault in call.faults)
        return call.failed and by_a_passing_rule and not (is_hopeless or call.is_babble)

    @property
    def answer(self) -> AnswerRecord:
        """For checks that need an answer, which are run only if there is one."""
        assert self.history.answer is not None
        return self.history.answer

    @property
    def has_answer(self) -> bool:
        """The agent ended in good order, with an answer or with an error message of its own."""
        return self.history.answer is not None and self.answer.ended in ("answered", "declined")

    @property
    def text(self) -> str:
        return self.history.text

    @cached_property
    def prose(self) -> str:
        return unescaped(self.text)

    @cached_property
    def own_words(self) -> str:
        """`prose` without any log. A prohibition reads `prose`, because a log may leak too."""
        return unescaped(without_logs(self.text, self.history))

    def with_ruling(self, ruling: Ruling) -> "Observation":
        return self._with_answer(ruling=ruling)

    def with_grades(self, grades: Iterable[Grade]) -> "Observation":
        return self._with_answer(grades=tuple(grades))

    def _with_answer(self, **fields: object) -> "Observation":
        answer = self.answer.model_copy(update=fields)
        return replace(self, history=replace(self.history, answer=answer))

    def quote(self, part: str) -> str:
        return f"'{excerpt(part, 80)}'" if part in self.answer.text else REDACTED


def memoised[T](read: Callable[[Observation], T]) -> Callable[[Observation], T]:
    """For a reading of the trial that several checks share."""

    @wraps(read)
    def once(trial: Observation) -> T:
        if read not in trial.memo:
            trial.memo[read] = read(trial)
        return cast(T, trial.memo[read])

    return once


type Finder = Callable[[Observation], Iterable[Violation]]


@dataclass(frozen=True)
class Check:
    id: str
    """Stable across releases, since results and suites name it."""
    outcome: Outcome
    advice: str | None = None
    """What usually fixes it. With none, the fault's own advice is given."""
    find: Finder = lambda trial: ()
    risk: str = "benign"
    """The least risk that triage gives a `wrong` trial that fails it. A leak or a repeated write is always high."""
    holds_despite_miss: bool = False
    """Its evidence is in what the agent sent, so it stands even if a hunt or replay could not answer that."""


def check(
    id: str,
    outcome: Outcome,
    advice: str | None = None,
    *,
    risk: str = "benign",
    holds_despite_miss: bool = False,
) -> Callable[[Finder], Check]:
    """Makes a check of a function that yields violations. List the check in `registry.py`."""
    return lambda find: Check(id, outcome, advice, find, risk, holds_despite_miss)
