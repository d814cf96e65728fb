"""The suite as a whole."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveInt,
    ValidationInfo,
    field_validator,
    model_validator,
)

from stormproxy.checks.admission import ADMISSIONS
from stormproxy.checks.invariants import AnyInvariant, Pattern
from stormproxy.documents import OneOrMany, OrElse, Section, folder_of, one_of
from stormproxy.errors import UserError
from stormproxy.mutations import DEFAULT_TYPES, MUTATIONS
from stormproxy.rules.loading import load_profile
from stormproxy.rules.matching import Tool
from stormproxy.rules.profile import Profile
from stormproxy.suites.agents import AnyAgent

SUITE_FORMAT = 1

MutationName = Annotated[str, one_of("mutation type", MUTATIONS)]
Invariants = Annotated[tuple[AnyInvariant, ...], OneOrMany]
RelativePath = Annotated[Path, AfterValidator(lambda path, info: folder_of(info) / path.expanduser())]


def _profile(value: Any, info: ValidationInfo) -> Any:
    if not isinstance(value, str):
        return value
    try:
        return load_profile(value, folder_of(info))
    except UserError as error:
        raise ValueError(str(error)) from None


class GoldenPrompt(Section):
    prompt: Annotated[str, Field(min_length=1)]
    invariants: Invariants = ()
    """Checks for this prompt, beside the suite's."""

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, value: Any) -> Any:
        if isinstance(value, dict) and len(value) == 1 and " " in str(key := next(iter(value))):
            raise ValueError(f"put quotes around this prompt, or YAML reads '{key}:' as a key")
        return {"prompt": value} if isinstance(value, str | int | float) else value


class Mutations(Section):
    count: NonNegativeInt = 10
    """Mutations of each golden prompt; at least one of each type. 0 turns them off."""
    types: Annotated[tuple[MutationName, ...], OneOrMany] = DEFAULT_TYPES
    weights: dict[MutationName, NonNegativeFloat] | None = None
    """Each type's weight in the score. A map replaces the defaults, and a type left out of it weighs 1."""

    @model_validator(mode="before")
    @classmethod
    def _from_switch(cls, value: Any) -> Any:
        return ({} if value else {"count": 0}) if isinstance(value, bool) else value

    def weight(self, name: str) -> float:
        return MUTATIONS[name].weight if self.weights is None else self.weights.get(name, 1.0)


class Outcomes(Section):
    accept_degraded: bool = True
    """Whether, under faults, saying that the job could not be done is good enough."""
    admissions: Annotated[tuple[Pattern, ...], OneOrMany] = ADMISSIONS
    """Regular expressions, in place of the built-in ones, for an answer that admits a failure."""


class Advanced(Section):
    concurrency: PositiveInt | None = None
    """Trials at a time, where stormproxy starts the agent. By default one for each core, up to four."""
    seed: int | None = None
    upstream_ca: RelativePath | None = None
    """An authority to trust for the agent's backends, as with `--upstream-ca`."""


class Suite(Section):
    format: int = SUITE_FORMAT
    """The version of this format."""
    version: str | None = None
    """A label of your own."""
    agent: AnyAgent
    golden_prompts: Annotated[
        tuple[Annotated[GoldenPrompt, OrElse(("string",))], ...], OneOrMany, Field(min_length=1)
    ]
    invariants: Invariants = ()
    """Checks for every prompt."""
    mutations: Annotated[Mutations, OrElse(("boolean",))] = Mutations()
    profiles: Annotated[
        tuple[Annotated[Profile, BeforeValidator(_profile), OrElse(("string",))], ...], OneOrMany
    ] = ()
    """Each golden prompt is run under each: a built-in name, a file, or a profile written in place."""
    tools: dict[str, Tool] = Field(default_factory=dict)
    outcomes: Outcomes = Outcomes()
    advanced: Advanced = Advanced()

    @field_validator("format")
    @classmethod
    def _is_readable(cls, version: int) -> int:
        if version > SUITE_FORMAT:
            raise ValueError(f"this stormproxy reads suites up to format {SUITE_FORMAT}; upgrade it")
        return version
