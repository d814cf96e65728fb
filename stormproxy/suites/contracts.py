"""Contracts, and incidents to replay against them, as FlakeStorm writes them."""

from collections import Counter
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, NonNegativeFloat, ValidationInfo, model_validator

from stormproxy.checks.invariants import AnyInvariant
from stormproxy.config.documents import ConfigModel, Document, OneOrMany, OrElse, problem_at
from stormproxy.config.scalars import as_typed
from stormproxy.rules.flakestorm import Scenario
from stormproxy.rules.profile import Profile
from stormproxy.suites.references import from_file
from stormproxy.wire.json_values import as_text, text_at


class Contract(ConfigModel):
    name: Annotated[str, Field(min_length=1)]
    description: str = ""
    invariants: Annotated[tuple[AnyInvariant, ...], OneOrMany] = ()
    """Each must hold in each scenario. Admitting a failure excuses none."""
    chaos_matrix: tuple[Scenario, ...] = ()

    @model_validator(mode="after")
    def _names_differ(self) -> Self:
        for name, times in Counter(check.name for check in self.invariants).items():
            if times > 1:
                raise problem_at("invariants", f"two are called '{name}'; give each an 'id' of its own")
        return self


def read_contract(document: Document) -> Contract:
    if isinstance(inner := document.data.get("contract"), dict):
        document.data = inner
    return document.read(Contract, lenient=True)


class ToolResponse(ConfigModel):
    tool: Annotated[str, Field(min_length=1)]
    response: Any = None
    status: Annotated[int, Field(ge=200, le=599)] = 200
    latency_ms: NonNegativeFloat = 0


class Incident(ConfigModel):
    id: str
    input: str
    name: str = ""
    source: str = "manual"
    captured_at: str | None = None
    context: tuple[dict[str, Any] | str, ...] = ()
    """Earlier turns, which are put before the input as text."""
    tool_responses: tuple[ToolResponse, ...] = ()
    expected_failure: str = ""
    contract: str = "default"
    """The name of the suite's contract, or a file that holds one."""

    @property
    def prompt(self) -> str:
        turns = [
            f"{turn['role']}: {as_typed(turn.get('content'))}"
            if isinstance(turn, dict) and text_at(turn, "role")
            else as_text(turn)
            for turn in self.context
        ]
        return "\n".join([*turns, self.input])

    def as_profile(self) -> Profile | None:
        """Each tool gives its replies in order, and its last one from then on."""
        rules, seen, total = [], Counter[str](), Counter(each.tool for each in self.tool_responses)
        for each in self.tool_responses:
            seen[each.tool] += 1
            number = seen[each.tool]
            parameters = {"body": each.response, "status": each.status, "delay": f"{each.latency_ms:.0f}ms"}
            when = {"skip": number - 1} if number == total[each.tool] else {"calls": number}
            rules.append(
                {"fault": "canned_response", "with": parameters, "match": {"tool": each.tool}, "when": when}
            )
        return Profile.model_validate({"name": f"replay {self.id}", "rules": rules}) if rules else None


def _from_file(value: Any, info: ValidationInfo) -> Any:
    if not isinstance(name := value.get("file") if isinstance(value, dict) else value, str):
        return value
    return from_file(
        name, info, lambda document: document.read(Incident, lenient=True, id=document.path.stem)
    )


class Replays(ConfigModel):
    sessions: tuple[Annotated[Incident, BeforeValidator(_from_file), OrElse(("object", "string"))], ...] = ()
    sources: tuple[dict[str, Any], ...] = ()
    """LangSmith imports, which are not supported."""
