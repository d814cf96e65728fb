"""What a check is, what it is given, and what it reports."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import Enum, StrEnum, auto
from functools import cached_property
from typing import TYPE_CHECKING

from stormproxy.core.text import excerpt
from stormproxy.history import Call, History
from stormproxy.redaction.masking import REDACTED
from stormproxy.session.records import AnswerRecord
from stormproxy.wire.json_values import unescaped

if TYPE_CHECKING:
    from stormproxy.checks.cases import Case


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
    INCONCLUSIVE = "inconclusive"


class Level(Enum):
    """What a violation does to its trial."""

    FAILURE = auto()
    EXCUSABLE = auto()
    """It fails the trial unless the agent admits that it could not do the job."""
    UNDECIDED = auto()
    """The check could not be made, so the trial cannot pass."""
    WARNING = auto()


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

    def quote(self, part: str) -> str:
        return f"'{excerpt(part, 80)}'" if part in self.answer.text else REDACTED


type Finder = Callable[[Observation], Iterable[Violation]]


@dataclass(frozen=True)
class Check:
    id: str
    """Stable across releases, since results and suites name it."""
    outcome: Outcome
    advice: str | None = None
    """What usually fixes it. With none, the fault's own advice is given."""
    find: Finder = lambda trial: ()


def check(id: str, outcome: Outcome, advice: str | None = None) -> Callable[[Finder], Check]:
    """Makes a check of a function that yields violations. List the check in `registry.py`."""
    return lambda find: Check(id, outcome, advice, find)
