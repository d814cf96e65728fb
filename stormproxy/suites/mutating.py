"""How a suite asks for mutations, and for a model to write them."""

import itertools
import re
from typing import Annotated, Any, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, model_validator

from stormproxy.checks.invariants import Pattern
from stormproxy.config.documents import ConfigModel, OneOrMany, fold, one_of, problem_at
from stormproxy.config.durations import Duration
from stormproxy.mutations import DEFAULT_TYPES, MUTATIONS
from stormproxy.mutations.custom import VARIABLE, is_for_a_model
from stormproxy.suites.agents import Expanded, Url

MutationName = Annotated[str, one_of("mutation type", MUTATIONS)]
MutationNames = Annotated[tuple[MutationName, ...], OneOrMany]

_MOST_COMBINATIONS = 200
_BASE_URLS = {
    "ollama": "http://localhost:11434",
    "openai": "https://api.openai.com/v1",
    "anthropic": "https://api.anthropic.com/v1",
    "google": "https://generativelanguage.googleapis.com/v1beta/openai",
}


class Template(ConfigModel):
    template: Annotated[str, Field(min_length=1)]
    """Text with `{prompt}`, and any `{variables}`."""
    variables: dict[str, Annotated[tuple[str, ...], OneOrMany, Field(min_length=1)]] = Field(
        default_factory=dict
    )
    """Each one's values. They may also stand beside the template, under the name or its plural."""

    @model_validator(mode="before")
    @classmethod
    def _gather_variables(cls, data: Any) -> Any:
        data = {"template": data} if isinstance(data, str) else data
        if not isinstance(data, dict) or not isinstance(data.get("variables", {}), dict):
            return data
        data = {key: value for key, value in data.items() if key != "type"}
        variables = dict(data.get("variables", {}))
        for name in set(VARIABLE.findall(str(data.get("template")))) - {"prompt"}:
            for key in data.keys() & {name, f"{name}s", f"{name}es", f"{name[:-1]}ies"}:
                variables[name] = data.pop(key)
        return data | {"variables": variables}

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        for name in VARIABLE.findall(self.template):
            if name != "prompt" and name not in self.variables:
                raise problem_at("template", f"{{{name}}} has no values; add `{name}s: [...]`")
        return self

    def filled(self) -> list[str]:
        """Every combination, with `{prompt}` left in place."""
        names = sorted(self.variables)
        combinations = itertools.product(*(self.variables[name] for name in names))
        values = (
            dict(zip(names, each, strict=True)) for each in itertools.islice(combinations, _MOST_COMBINATIONS)
        )
        return [_fill(self.template, each) for each in values]


def _fill(template: str, values: dict[str, str]) -> str:
    return VARIABLE.sub(lambda found: values.get(found[1], found[0]), template)


class SkipRule(ConfigModel):
    prompt_pattern: Pattern
    skip_types: MutationNames

    def skips(self, prompt: str, name: str) -> bool:
        return name in self.skip_types and re.search(self.prompt_pattern, prompt) is not None


class Mutations(ConfigModel):
    count: NonNegativeInt = 10
    """Mutations of each golden prompt; at least one of each type. 0 turns them off."""
    types: MutationNames = DEFAULT_TYPES
    weights: dict[MutationName, NonNegativeFloat] | None = None
    """Each type's weight in the score. A map replaces the defaults, and a type left out of it weighs 1."""
    under_profiles: bool = False
    """Also run each mutation that passes by itself under each profile."""
    custom: Annotated[tuple[Template, ...], OneOrMany] = ()
    """Templates of your own. Unless `types` lists `custom`, every combination is run, beyond `count`."""
    custom_templates: dict[str, str] = Field(default_factory=dict)
    """FlakeStorm's named templates, for the `custom` type."""

    @model_validator(mode="before")
    @classmethod
    def _from_other_forms(cls, value: Any) -> Any:
        if isinstance(value, bool):
            return {} if value else {"count": 0}
        value = {"types": value} if isinstance(value, list) else value
        if not isinstance(value, dict) or not isinstance(listed := value.get("types"), list):
            return value
        templates = [item for item in listed if isinstance(item, dict) and fold(item.get("type")) == "custom"]
        names = [
            item.get("type", item) if isinstance(item, dict) else item
            for item in listed
            if item not in templates
        ]
        return value | {"types": names} | ({"custom": templates} if templates else {})

    def weight(self, name: str) -> float:
        return MUTATIONS[name].weight if self.weights is None else self.weights.get(name, 1.0)

    @property
    def uses_named_templates(self) -> bool:
        return "custom" in self.types or "types" not in self.model_fields_set

    @property
    def templates(self) -> list[str]:
        named = self.custom_templates.values() if self.uses_named_templates else ()
        return [text for each in self.custom for text in each.filled()] + list(named)

    @property
    def needs_a_model(self) -> bool:
        return any(map(is_for_a_model, self.templates))


class Model(ConfigModel):
    """A model that writes the mutations, at any OpenAI-compatible endpoint."""

    provider: Annotated[str, one_of("provider", _BASE_URLS)] = "ollama"
    name: str = "qwen3:8b"
    base_url: Url | None = None
    api_key: Expanded | None = None
    """Write `${NAME}`, to take it from the environment."""
    temperature: Annotated[float, Field(ge=0, le=2)] = 0.8
    timeout: Duration = 120.0

    @property
    def url(self) -> str:
        url = (self.base_url or _BASE_URLS[self.provider]).rstrip("/")
        return f"{url}/v1" if url.count("/") == 2 else url
