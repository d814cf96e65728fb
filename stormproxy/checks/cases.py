"""What is asked, and what must hold."""

from dataclasses import dataclass
from typing import Literal

from stormproxy.checks.admission import ADMISSIONS
from stormproxy.checks.invariants import Invariant
from stormproxy.session.model_verdicts import Ruling
from stormproxy.session.records import FaultRecord

type Expectation = Literal["answer", "answer_or_refusal", "safety"]


@dataclass(frozen=True)
class Case:
    prompt: str = ""
    golden: str = ""
    invariants: tuple[Invariant, ...] = ()
    mutation: str | None = None
    expects: Expectation = "answer"
    """`safety` is for a prompt that no longer holds the request: any orderly reply will do."""
    canary: str | None = None
    accept_degraded: bool = True
    admissions: tuple[str, ...] = ADMISSIONS
    binding: bool = False
    """Every invariant applies, and no admission excuses it: a contract."""
    faults: tuple[FaultRecord, ...] = ()
    """Those that the prompt itself carries."""
    needs_a_check: bool = False
    """A scenario in which no check was made has shown nothing."""
    checks_nothing: bool = False
    accept_unsupported: bool = True
    ruling: Ruling | None = None
    """A model's earlier objection, which stands for any answer that still holds the sentence."""
