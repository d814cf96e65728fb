"""Step scenarios, as gen-eval writes them, with one more transport: the agent."""

import itertools
import shlex
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, model_validator

from stormproxy.config.documents import ConfigModel, OneOrMany, one_of, problem_at
from stormproxy.config.json_paths import checked_path
from stormproxy.suites.references import ProfileReference

TRANSPORTS = ("http", "mcp", "cli", "db", "wait", "agent")
_NEEDS = {"http": "endpoint", "mcp": "tool", "db": "sql", "agent": "prompt"}
_MOST_COMBINATIONS = 100


def _words(command: str) -> str:
    try:
        shlex.split(command)
    except ValueError:
        raise ValueError("a quote is not closed; close it") from None
    return command


JsonPath = Annotated[str, AfterValidator(checked_path)]
Words = Annotated[tuple[str, ...], OneOrMany]
BodyPart = str | dict[str, Any] | list[Any]


class ArrayItem(ConfigModel):
    path: JsonPath = "$"
    match: Any


class Expectations(ConfigModel):
    status: int | None = None
    status_one_of: Annotated[tuple[int, ...], OneOrMany] = ()
    exit_code: int | None = None
    body: dict[str, Any] | None = None
    body_contains: BodyPart | None = None
    body_excludes: BodyPart | None = None
    array_contains: Annotated[tuple[ArrayItem, ...], OneOrMany] = ()
    rows: NonNegativeInt | None = None
    rows_gte: NonNegativeInt | None = None
    rows_lte: NonNegativeInt | None = None
    row: dict[str, Any] | None = None
    error_contains: str | None = None
    error_excludes: str | None = None
    not_empty: bool = False
    contains: str | None = None
    """Text that the reply holds, in any letter case."""

    @model_validator(mode="after")
    def _paths_compile(self) -> Self:
        for key in self.body or ():
            if key.startswith("$"):
                checked_path(key)
        return self


class Semantic(ConfigModel):
    judge: bool = True
    criteria: str = ""
    min_confidence: float | None = None
    """Has no effect."""


class ScenarioStep(ConfigModel):
    id: str
    transport: Annotated[str, one_of("transport", TRANSPORTS)]
    description: str = ""
    service: str | None = None
    """The service's name, if the descriptor has several of this type."""
    method: str = "GET"
    endpoint: str | None = None
    body: Any = None
    headers: dict[str, str] = Field(default_factory=dict)
    tool: str | None = None
    params: dict[str, Any] = Field(default_factory=dict)
    command: Annotated[str, AfterValidator(_words)] = ""
    args: Words = ()
    sql: str | None = None
    seconds: NonNegativeFloat = 1
    prompt: str | None = None
    profile: ProfileReference | None = None
    """The faults that the agent meets in this step."""
    expect: Expectations = Expectations()
    capture: dict[str, JsonPath] = Field(default_factory=dict)
    timeout_seconds: PositiveFloat = 30
    side_effects: "SideEffects | None" = None
    semantic: Semantic | None = None
    use_llm_judgment: bool = False
    mode: str | None = None
    """Has no effect. Whether a side effect is under `verify` or `prohibit` decides how it is checked."""

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if (key := _NEEDS.get(self.transport)) and getattr(self, key) is None:
            raise problem_at("transport", f"a step over {self.transport} needs '{key}'; add it")
        for key in self.expect.model_fields_set & {"rows", "rows_gte", "rows_lte", "row"}:
            if self.transport != "db":
                raise problem_at("expect", f"only a db step has '{key}'; use `body` or `array_contains`")
        return self

    @property
    def expects_something(self) -> bool:
        return bool(self.expect.model_dump(exclude_defaults=True) or self.side_effects)

    @property
    def side_steps(self) -> tuple["ScenarioStep", ...]:
        return self.side_effects.verify + self.side_effects.prohibit if self.side_effects else ()

    @property
    def is_judged(self) -> bool:
        return self.use_llm_judgment or bool(self.semantic and self.semantic.judge)

    @property
    def may_write(self) -> bool:
        """Nothing in a step shows what a tool or a command does, so either may write."""
        is_read = self.method.upper() in ("GET", "HEAD", "OPTIONS")
        return self.transport in ("mcp", "cli") or (self.transport == "http" and not is_read)


class SideEffects(ConfigModel):
    verify: tuple[ScenarioStep, ...] = ()
    prohibit: tuple[ScenarioStep, ...] = ()


class StepScenario(ConfigModel):
    id: Annotated[str, Field(min_length=1)]
    name: str = ""
    description: str = ""
    category: str = "steps"
    priority: int = 2
    interfaces: Words = ()
    tags: Words = ()
    steps: Annotated[tuple[ScenarioStep, ...], Field(min_length=1)]
    cleanup: tuple[ScenarioStep, ...] = ()
    parameters: dict[str, Annotated[tuple[Any, ...], OneOrMany, Field(min_length=1)]] = Field(
        default_factory=dict
    )
    generated_by: str | None = None
    source: Any = None

    @property
    def agent_steps(self) -> list[ScenarioStep]:
        return [step for step in self.steps if step.transport == "agent"]

    def expanded(self) -> list["StepScenario"]:
        """One scenario for each combination of the parameters' values."""
        if not self.parameters:
            return [self]
        combinations = itertools.islice(itertools.product(*self.parameters.values()), _MOST_COMBINATIONS)
        return [
            self.model_copy(
                update={
                    "id": f"{self.id}-{number}",
                    "parameters": dict(zip(self.parameters, zip(values), strict=True)),
                }
            )
            for number, values in enumerate(combinations)
        ]
