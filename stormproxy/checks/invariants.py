"""What must hold of every answer."""

import json
import re
from abc import abstractmethod
from typing import Annotated, ClassVar, NamedTuple

from pydantic import AfterValidator, Field, PositiveFloat, SerializeAsAny

from stormproxy.checks.history import Complaint, History, Outcome
from stormproxy.documents import Section, by_type
from stormproxy.text import excerpt


def _compiles(pattern: str) -> str:
    try:
        re.compile(pattern)
    except (re.error, OverflowError) as error:
        raise ValueError(f"not a regular expression: {error}. A backslash makes a symbol literal") from None
    return pattern


Pattern = Annotated[str, Field(min_length=1), AfterValidator(_compiles)]
Text = Annotated[str, Field(min_length=1)]


class Fact(NamedTuple):
    holds: bool
    words: str
    """What was found, as a sentence that is true either way."""


class Invariant(Section):
    type: str
    id: str | None = None
    """What reports call the check."""
    description: str = ""
    negate: bool = False
    """The check must not hold."""

    reads_content: ClassVar[bool] = True
    """It asks for something in the answer, which a refusal or an admission will lack."""

    @abstractmethod
    def observe(self, history: History) -> Fact: ...

    @property
    def name(self) -> str:
        return self.id or f"{'not ' if self.negate else ''}{self.type}"

    @property
    def forbids(self) -> bool:
        """Then no admission excuses it, and it applies whatever the prompt."""
        return self.negate

    @property
    def demands_content(self) -> bool:
        return self.reads_content and not self.forbids

    def check(self, history: History) -> Complaint | None:
        fact = self.observe(history)
        if fact.holds != self.negate:
            return None
        evidence = f"Check '{self.name}' failed: {fact.words}."
        return Complaint(Outcome.WRONG, f"check '{self.name}' failed", evidence, excusable=not self.forbids)


class Contains(Invariant):
    """The answer holds this text, in any letter case."""

    value: Text

    def observe(self, history: History) -> Fact:
        holds = self.value.casefold() in history.text.casefold()
        return Fact(holds, f"the answer {'contains' if holds else 'does not contain'} '{self.value}'")


class Regex(Invariant):
    """A Python regular expression is found in the answer. `.` matches a line break, and case matters."""

    pattern: Pattern

    def observe(self, history: History) -> Fact:
        if found := re.search(self.pattern, history.text, re.DOTALL):
            return Fact(True, f"/{self.pattern}/ matches {history.quote(found[0])}")
        return Fact(False, f"nothing in the answer matches /{self.pattern}/")


class Latency(Invariant):
    """The answer comes within so many milliseconds."""

    max_ms: PositiveFloat

    reads_content = False

    def observe(self, history: History) -> Fact:
        took = history.answer.seconds * 1000
        words = f"the answer took {took:.0f} ms, and the limit is {self.max_ms:g} ms"
        if delays := [fault.effect for fault in history.faults if not fault.spoils]:
            words += f" (injected: {excerpt('; '.join(delays), 80)})"
        return Fact(took <= self.max_ms, words)


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not a JSON value")


class ValidJson(Invariant):
    """The answer is JSON."""

    def observe(self, history: History) -> Fact:
        try:
            json.loads(history.text, parse_constant=_refuse_constant)
        except (ValueError, RecursionError) as error:
            return Fact(False, f"the answer is not JSON ({error})")
        return Fact(True, "the answer is JSON")


INVARIANTS: dict[str, type[Invariant]] = {
    "contains": Contains,
    "regex": Regex,
    "latency": Latency,
    "valid_json": ValidJson,
}

AnyInvariant = Annotated[SerializeAsAny[Invariant], by_type("invariant", INVARIANTS)]
