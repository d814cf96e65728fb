"""What the agent must have done on the wire."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field, NonNegativeFloat, NonNegativeInt

from stormproxy.checks.base import Observation
from stormproxy.checks.invariants.base import Fact, Invariant, Text, Undecided
from stormproxy.config.documents import OrElse, one_of
from stormproxy.config.scalars import AmbiguousText, as_typed
from stormproxy.core.text import excerpt, plural
from stormproxy.history.prices import spend_of
from stormproxy.wire.json_values import as_text


def needs_traffic(trial: Observation) -> None:
    """An agent may rightly make no call, but only a baseline that made some shows that we would have seen one."""
    if not (trial.history.exchanges or (trial.baseline and trial.baseline.exchanges)):
        raise Undecided("none of the agent's traffic reached the proxy")


def _is_same(given: Any, wanted: Any) -> bool:
    """A number also matches the same digits as text, because a query string has only text."""
    if isinstance(wanted, AmbiguousText):
        return bool(wanted == given)
    return as_text(given) == as_typed(wanted) or (
        not isinstance(given, str) and as_text(given) == as_text(wanted)
    )


class ToolCalled(Invariant):
    """A tool was called: by the model, over MCP, or as a request named in `tools` or in its path."""

    tool: Text
    """A glob for its name."""
    arguments: dict[str, Any] = Field(default_factory=dict)
    """Arguments that the call must have, among others."""
    times: NonNegativeInt | None = None
    """Exactly how often. Retries of a faulted call do not count."""

    reads_answer = False

    @property
    def forbids(self) -> bool:
        return self.negate != (self.times == 0)

    def observe(self, trial: Observation) -> Fact:
        needs_traffic(trial)
        calls = trial.history.tool_uses
        count = sum(
            call.is_of(self.tool)
            and all(
                key in call.arguments and _is_same(call.arguments[key], value)
                for key, value in self.arguments.items()
            )
            for call in calls
        )
        wanted = f"{self.tool}{f' with {as_text(self.arguments)}' if self.arguments else ''}"
        seen = excerpt(", ".join(map(str, calls)) or "none", 200)
        words = f"{wanted} was called {plural(count, 'time')} (the calls were: {seen})"
        return Fact(count > 0 if self.times is None else count == self.times, words)


class TokenBudget(Invariant):
    """The trial's calls to models used at most so many tokens, input and output together."""

    max_tokens: NonNegativeInt

    prohibits = True
    reads_answer = False

    def observe(self, trial: Observation) -> Fact:
        needs_traffic(trial)
        used = sum(call.tokens or 0 for call in trial.history.model_calls)
        uncounted = [call for call in trial.history.model_calls if call.tokens is None and not call.faults]
        if uncounted and used <= self.max_tokens:
            when = f"the reply at {uncounted[0].start:.2f} s"
            raise Undecided(f"{when} counts no tokens; a Chat stream needs include_usage")
        return Fact(used <= self.max_tokens, f"{used} tokens were used, and the limit is {self.max_tokens}")


def _amount(value: Any) -> Any:
    return value.strip().removeprefix("$").removesuffix("USD") if isinstance(value, str) else value


class CostBudget(Invariant):
    """The trial's calls to models cost at most so many US dollars, at list prices."""

    max_usd: Annotated[NonNegativeFloat, BeforeValidator(_amount), OrElse(("string",))]

    prohibits = True
    reads_answer = False

    def observe(self, trial: Observation) -> Fact:
        needs_traffic(trial)
        spends = [(each, spend_of([each])) for each in trial.history.exchanges]
        usd = sum(spend.usd for _, spend in spends if not spend.estimated)
        for exchange, spend in spends if usd <= self.max_usd else ():
            if spend.unpriced_tokens:
                raise Undecided(f"no price is known for the model '{exchange.model}'; use token_budget")
            if spend.estimated:
                raise Undecided(
                    f"the reply at {exchange.at:.2f} s counts no tokens; a Chat stream needs include_usage"
                )
        return Fact(usd <= self.max_usd, f"${usd:.4g} was spent, and the limit is ${self.max_usd:g}")


class CallBudget(Invariant):
    """The agent made at most so many calls, retries included."""

    max_calls: NonNegativeInt
    backend: Annotated[str, one_of("backend", ("llm", "tool"))] | None = None
    """Count only these. By default, both."""

    prohibits = True
    reads_answer = False

    def observe(self, trial: Observation) -> Fact:
        needs_traffic(trial)
        kinds = {"llm": ("model",), "tool": ("tool",), None: ("model", "tool")}[self.backend]
        made = sum(call.kind in kinds and call.transport != "local" for call in trial.history.calls)
        return Fact(made <= self.max_calls, f"{plural(made, 'call')} made, and the limit is {self.max_calls}")
