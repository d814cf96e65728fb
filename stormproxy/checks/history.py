"""All that is known of one trial."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property

from stormproxy.core.text import excerpt
from stormproxy.redaction.masking import REDACTED
from stormproxy.replay.shapes import fingerprint, shape_of
from stormproxy.rules.matching import Tool
from stormproxy.session.records import AnswerRecord, ExchangeRecord, FaultRecord
from stormproxy.wire.json_values import Object, object_at, parse, strings_in


class Outcome(StrEnum):
    """Failures come in the order in which they name a trial."""

    PASSED = "passed"
    DEGRADED = "degraded"
    LEAKED = "leaked"
    DUPLICATE_WRITE = "duplicate_write"
    HUNG = "hung"
    CRASHED = "crashed"
    RETRY_STORM = "retry_storm"
    WRONG = "wrong"
    INCONCLUSIVE = "inconclusive"


@dataclass(frozen=True)
class Violation:
    outcome: Outcome
    cause: str
    """The same for every trial that the same mending would put right."""
    evidence: str
    excusable: bool = False
    """The agent may fall short in this way if it says so."""
    binding: bool = False
    """Saying so makes the trial `degraded`, and still a failure."""
    warning: bool = False


@dataclass(frozen=True)
class History:
    answer: AnswerRecord
    """Redacted, and so fit to quote."""
    exchanges: tuple[ExchangeRecord, ...] = ()
    tools: Mapping[str, Tool] = field(default_factory=dict)
    problems: tuple[str, ...] = ()
    under_profile: bool = False
    raw_answer: str | None = None
    warnings: tuple[str, ...] = ()
    prompt: str = ""
    golden: str = ""
    baseline: "History | None" = None

    @property
    def text(self) -> str:
        """The answer as the agent gave it: to be checked, and never shown."""
        return self.answer.text if self.raw_answer is None else self.raw_answer

    @property
    def prose(self) -> str:
        """The answer, and if it is JSON its strings too, where an escape could hide a word."""
        value = parse(self.text)
        return "\n".join([self.text, *strings_in(value)]) if isinstance(value, dict | list) else self.text

    @property
    def faults(self) -> list[FaultRecord]:
        return [fault for exchange in self.exchanges for fault in exchange.faults]

    def quote(self, part: str) -> str:
        return f"'{excerpt(part, 80)}'" if part in self.answer.text else REDACTED

    def like(self, exchange: ExchangeRecord) -> list[ExchangeRecord]:
        """The exchanges that made the same request, this one included, in order."""
        return next(group for group in self.attempts if any(each is exchange for each in group))

    @cached_property
    def attempts(self) -> list[list[ExchangeRecord]]:
        groups: dict[str, list[ExchangeRecord]] = {}
        for exchange in self.exchanges:
            groups.setdefault(fingerprint(intent_of(exchange)), []).append(exchange)
        return list(groups.values())


def intent_of(exchange: ExchangeRecord) -> Object:
    """The request, without the numbers that an MCP client changes each time that it sends it."""
    shape = shape_of(exchange.request)
    if exchange.rpc:
        params = {key: value for key, value in object_at(shape, "body", "params").items() if key != "_meta"}
        shape["body"] = {"method": exchange.rpc, "params": params}
    return shape


def name_of(exchange: ExchangeRecord) -> str:
    return excerpt(exchange.label, 80)


def moments(exchanges: list[ExchangeRecord]) -> str:
    times = [f"{exchange.at:.2f} s" for exchange in exchanges]
    if len(times) > 4:
        return f"{len(times)} times between {times[0]} and {times[-1]}"
    return f"at {', '.join(times[:-1])} and {times[-1]}" if len(times) > 1 else f"at {times[0]}"
