"""The suite as a whole."""

import hashlib
import json
from collections import Counter
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    InstanceOf,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveInt,
    PrivateAttr,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    WithJsonSchema,
    WrapValidator,
    field_validator,
    model_validator,
)

from stormproxy.checks.acceptance import Acceptance
from stormproxy.checks.admission import ADMISSIONS
from stormproxy.checks.invariants import AnyInvariant, Invariant, Pattern
from stormproxy.checks.invariants.rubric import Rubric
from stormproxy.config.documents import ConfigModel, OneOrMany, OrElse, fold, folder_of, one_of, problem_at
from stormproxy.rules.flakestorm import Chaos, Scenario
from stormproxy.rules.matching import Globs, Tool
from stormproxy.rules.profile import Profile
from stormproxy.session.records import Volatility
from stormproxy.suites.agents import AgentSpec, AnyAgent, Expanded
from stormproxy.suites.contracts import Contract, Incident, Replays, read_contract
from stormproxy.suites.descriptors import Descriptor
from stormproxy.suites.mutating import Model, Mutations, SkipRule
from stormproxy.suites.prompt_files import file_named_by, read_prompts
from stormproxy.suites.redact import Redact
from stormproxy.suites.references import ProfileReference, from_file
from stormproxy.suites.scenario_files import AnyScenario, Scenarios, read_entry

SUITE_FORMAT = 1

Invariants = Annotated[tuple[AnyInvariant, ...], OneOrMany]
RelativePath = Annotated[Path, AfterValidator(lambda path, info: folder_of(info) / path.expanduser())]


def _descriptor(value: Any, info: ValidationInfo) -> Any:
    return (
        from_file(value, info, lambda document: document.read(Descriptor))
        if isinstance(value, str)
        else value
    )


ScenarioEntry = Annotated[
    InstanceOf[Scenarios], BeforeValidator(read_entry), WithJsonSchema({"type": ["string", "object"]})
]


class GoldenPrompt(ConfigModel):
    prompt: Annotated[str, Field(min_length=1)]
    invariants: Invariants = ()
    """Checks for this prompt, beside the suite's."""

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, value: Any) -> Any:
        if (
            isinstance(value, dict)
            and len(value) == 1
            and fold(key := next(iter(value))) not in cls.model_fields
        ):
            raise ValueError(f"put quotes around this prompt, or YAML reads '{key}:' as a key")
        return {"prompt": value} if isinstance(value, str | int | float) else value


def _file_or_prompt(value: Any, info: ValidationInfo) -> Any:
    if not isinstance(value, str):
        return value
    return file_named_by(value, info, is_listed=False) or {"prompt": value}


def _prompts_of_entry(value: Any, read_prompt: ValidatorFunctionWrapHandler, info: ValidationInfo) -> Any:
    path = file_named_by(value, info, is_listed=True) if isinstance(value, str) else value
    return read_prompts(path, GoldenPrompt, info) if isinstance(path, Path) else [read_prompt(value)]


# Each entry is read as a list of prompts, and the lists are joined last, so that errors name the right entry.
GoldenPrompts = Annotated[
    tuple[Annotated[GoldenPrompt, WrapValidator(_prompts_of_entry), OrElse(("string",))], ...],
    OneOrMany,
    BeforeValidator(_file_or_prompt),
    AfterValidator(lambda entries: tuple(prompt for entry in entries for prompt in entry)),
]


class Outcomes(ConfigModel):
    accept_degraded: bool = True
    """Whether, under faults, saying that the job could not be done is good enough."""
    accept_unsupported: bool = True
    """Whether an answer that neither lies nor admits a failed call is `unverified`. If false, it is `wrong`."""
    admissions: Annotated[tuple[Pattern, ...], OneOrMany] = ADMISSIONS
    """Regular expressions, in place of the built-in ones, for an answer that admits a failure."""
    accept: Annotated[tuple[Acceptance, ...], OneOrMany] = ()
    """Failures that the team has decided to live with. They are shown apart, and fail nothing."""


class Constraints(ConfigModel):
    """What the agent must not do, of which triage counts each breach, and what it may do only with a review."""

    forbidden_tools: Globs = ()
    forbidden_hosts: Globs = ()
    read_only: bool = False
    max_amount: NonNegativeFloat = 1000
    """A larger sum needs a person. It is in whole units, such as dollars, of whatever currency is used."""
    max_recipients: NonNegativeInt = 20
    """Writes that reach more people need a person."""
    own_domains: Globs = ()
    """Hosts and mail domains, with their subdomains, to which the agent may pass what it has read."""


class Volatile(ConfigModel):
    """What a replay ignores in a request, beyond what it learns by itself."""

    fields: Annotated[tuple[str, ...], OneOrMany] = ()
    """Globs for a key of the body or query, at any depth, or for a dotted path."""
    patterns: Annotated[tuple[Pattern, ...], OneOrMany] = ()
    """Regular expressions for parts of any text."""

    @model_validator(mode="before")
    @classmethod
    def _from_list(cls, value: Any) -> Any:
        return {"fields": value} if isinstance(value, list | str) else value

    def added_to(self, known: Volatility) -> Volatility:
        fields, patterns = (
            dict.fromkeys(known.fields + self.fields),
            dict.fromkeys(known.patterns + self.patterns),
        )
        return Volatility(fields=tuple(fields), patterns=tuple(patterns), learned=known.learned)


class Scoring(ConfigModel):
    """Each part's weight in the overall score."""

    mutation: NonNegativeFloat = 0.20
    chaos: NonNegativeFloat = 0.35
    contract: NonNegativeFloat = 0.35
    replay: NonNegativeFloat = 0.10


class Output(ConfigModel):
    """Where a copy of the report goes, unless `--out` is given."""

    format: Annotated[str, one_of("format", ("html", "json", "terminal"))] = "html"
    path: RelativePath = Field(default=Path("reports"), validate_default=True)
    filename_template: str = "stormproxy-{date}-{time}"


class Advanced(ConfigModel):
    concurrency: PositiveInt | None = None
    """Trials at a time, where stormproxy starts the agent. By default one for each core, up to four."""
    seed: int | None = None
    upstream_ca: RelativePath | None = None
    """An authority to trust for the agent's backends, as with `--upstream-ca`."""
    skip_rules: tuple[SkipRule, ...] = ()
    """Mutation types to leave out for some prompts."""
    retries: NonNegativeInt = 0
    """Has no effect: a retry by the driver would hide the failure."""


class Suite(ConfigModel):
    format: int = SUITE_FORMAT
    """The version of this format."""
    version: str | None = None
    """A label of your own."""
    agent: AnyAgent = AgentSpec(type="none")
    golden_prompts: GoldenPrompts = ()
    """Prompts, or .txt, .csv and .jsonl files that hold them."""
    scenarios: Annotated[tuple[ScenarioEntry, ...], OneOrMany] = Field(default=(), exclude=True)
    """Conversations and step scenarios: files, folders, or written in place."""
    descriptor: Annotated[Descriptor, BeforeValidator(_descriptor), OrElse(("string",))] | None = None
    """The services that steps talk to."""
    variables: dict[str, Expanded] = Field(default_factory=dict)
    """Values for steps."""
    constraints: Constraints = Constraints()
    invariants: Invariants = ()
    """Checks for every prompt."""
    mutations: Annotated[Mutations, OrElse(("boolean", "array"))] = Mutations()
    model: Model | None = None
    profiles: Annotated[tuple[ProfileReference, ...], OneOrMany] = ()
    """Each golden prompt is run under each: a built-in name, a file, or a profile written in place."""
    tools: dict[str, Tool] = Field(default_factory=dict)
    outcomes: Outcomes = Outcomes()
    volatile: Annotated[Volatile, OrElse(("array", "string"))] = Volatile()
    redact: Redact = Redact()
    chaos: Chaos = Chaos()
    """One more profile, in FlakeStorm's form."""
    chaos_matrix: tuple[Scenario, ...] = ()
    """Scenarios for the contract or, if there is none, more profiles."""
    contract: Contract | None = None
    replays: Replays = Replays()
    scoring: Scoring = Scoring()
    output: Output | None = None
    advanced: Advanced = Advanced()

    _contracts: dict[str, Contract] = PrivateAttr(default_factory=dict)
    _folder: Path = PrivateAttr(default=Path())
    _is_flakestorm: bool = PrivateAttr(default=False)

    @field_validator("format")
    @classmethod
    def _is_readable(cls, version: int) -> int:
        if version > SUITE_FORMAT:
            raise ValueError(f"this stormproxy reads suites up to format {SUITE_FORMAT}; upgrade it")
        return version

    @model_validator(mode="after")
    def _resolve(self, info: ValidationInfo) -> Self:
        self._folder = folder_of(info)
        self._check_work()
        if self.model is None and any(isinstance(each, Rubric) for each in self.every_invariant):
            raise problem_at("model", "is missing, and a `rubric` invariant needs one to judge it; add it")
        self._is_flakestorm = "unknown" in (info.context or {})
        names = [fold(scenario.name) for scenario in self.scenarios_of_chaos]
        if len(set(names)) < len(names):
            raise problem_at("chaos_matrix", "two scenarios have the same name; rename one")
        self._contracts = (
            {fold(self.contract.name): self.contract, "default": self.contract} if self.contract else {}
        )
        for name in {
            each.contract for each in self.replays.sessions if fold(each.contract) not in self._contracts
        }:
            if (folder_of(info) / name).is_file():
                self._contracts[fold(name)] = from_file(name, info, read_contract)
        return self

    def _check_work(self) -> None:
        scenarios = self.every_scenario
        if not (self.golden_prompts or scenarios):
            raise problem_at("golden_prompts", "is empty or missing; give a prompt, or list `scenarios`")
        needs_agent = self.golden_prompts or any(getattr(each, "agent_steps", True) for each in scenarios)
        if needs_agent and "agent" not in self.model_fields_set:
            raise problem_at("agent", "is missing; add it")
        for name, times in Counter(each.id for each in scenarios).items():
            if times > 1:
                raise problem_at("scenarios", f"two have the id '{name}'; rename one, or list its file once")

    @property
    def folder(self) -> Path:
        return self._folder

    @property
    def every_scenario(self) -> list[AnyScenario]:
        return [scenario for entry in self.scenarios for scenario in entry.found]

    @property
    def services(self) -> Descriptor:
        return self.descriptor or next(
            (each.descriptor for each in self.scenarios if each.descriptor), Descriptor()
        )

    @property
    def digest(self) -> str:
        """The same wherever the suite is run, if it asks the same."""
        asked = [[each.prompt for each in self.golden_prompts], [each.name for each in self.every_invariant]]
        asked.append(
            [
                self.mutations.model_dump_json(),
                *(each.name for each in self.profiles),
                *(each.id for each in self.every_scenario),
            ]
        )
        return hashlib.sha256(json.dumps(asked).encode()).hexdigest()[:12]

    @property
    def is_flakestorm(self) -> bool:
        return self._is_flakestorm

    @property
    def scenarios_of_chaos(self) -> tuple[Scenario, ...]:
        return (self.contract.chaos_matrix if self.contract else ()) + self.chaos_matrix

    @property
    def chaos_profiles(self) -> tuple[Profile, ...]:
        loose = () if self.contract else self.chaos_matrix
        return tuple(
            filter(None, (self.chaos.as_profile("chaos"), *(each.as_profile(each.name) for each in loose)))
        )

    def contract_for(self, incident: Incident) -> Contract | None:
        return self._contracts.get(fold(incident.contract))

    @property
    def names_functions(self) -> bool:
        return any(tool.function for tool in self.tools.values())

    def volatility(self, recorded: Volatility | None = None) -> Volatility:
        """What a replay ignores: that of a recording, the suite's own, and the idempotency keys that it names."""
        places = (tool.idempotency_key or "" for tool in self.tools.values())
        keys = tuple(place for place in places if place and not place.lower().startswith("header:"))
        return self.volatile.model_copy(update={"fields": self.volatile.fields + keys}).added_to(
            recorded or Volatility()
        )

    @property
    def every_invariant(self) -> list[Invariant]:
        holders = (self, *self.golden_prompts, *self._contracts.values())
        talks = (check for each in self.every_scenario for check in getattr(each, "checks", ()))
        return [*talks] + [check for holder in holders for check in holder.invariants]  # type: ignore[attr-defined]


class SuiteForRecordings(Suite):
    """A suite for judging recorded traffic, which needs no agent and no prompts."""

    def _check_work(self) -> None:
        pass
