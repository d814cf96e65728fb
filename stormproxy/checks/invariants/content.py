"""What the answer must be like."""

import json
import re
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, PositiveFloat, ValidationInfo

from stormproxy.checks.base import Observation
from stormproxy.checks.invariants.base import Fact, Invariant, Pattern, Text, Texts, Undecided
from stormproxy.config.documents import Document, OrElse, folder_of
from stormproxy.config.scalars import KeepScalars, resolve, unwrap
from stormproxy.core.errors import UserError
from stormproxy.core.text import excerpt


class Contains(Invariant):
    """The answer holds this text, in any letter case."""

    value: Text

    def observe(self, trial: Observation) -> Fact:
        holds = self.value.casefold() in trial.text.casefold()
        return Fact(holds, f"the answer {'contains' if holds else 'does not contain'} '{self.value}'")


class ContainsAny(Invariant):
    """The answer holds one of these texts, in any letter case."""

    values: Texts

    def observe(self, trial: Observation) -> Fact:
        if found := next((value for value in self.values if value.casefold() in trial.text.casefold()), None):
            return Fact(True, f"the answer contains '{found}'")
        return Fact(False, f"the answer contains none of {', '.join(map(repr, self.values))}")


class Regex(Invariant):
    """A Python regular expression is found in the answer. `.` matches a line break, and case matters."""

    pattern: Pattern

    def observe(self, trial: Observation) -> Fact:
        if found := re.search(self.pattern, trial.text, re.DOTALL):
            return Fact(True, f"/{self.pattern}/ matches {trial.quote(found[0])}")
        return Fact(False, f"nothing in the answer matches /{self.pattern}/")


class OutputNotEmpty(Invariant):
    """The answer is not blank."""

    def observe(self, trial: Observation) -> Fact:
        holds = bool(trial.text.strip())
        return Fact(holds, f"the answer is {'not ' if holds else ''}blank")


class Completes(Invariant):
    """The agent answers, and does not end with an error status, however politely."""

    is_binding = True

    def observe(self, trial: Observation) -> Fact:
        holds = trial.answer.ended == "answered"
        return Fact(holds, "the agent answered" if holds else "the agent ended with an error")


class Latency(Invariant):
    """The answer comes within so many milliseconds."""

    max_ms: PositiveFloat

    reads_content = False
    reads_answer = False
    advice = "Give the whole job a deadline, and each call a timeout within it."

    def observe(self, trial: Observation) -> Fact:
        took = max((turn.seconds for turn in trial.answer.turns), default=trial.answer.seconds) * 1000
        words = f"the answer took {took:.0f} ms, and the limit is {self.max_ms:g} ms"
        if delays := [fault.effect for fault in trial.history.faults if not fault.spoils]:
            words += f" (injected: {excerpt('; '.join(delays), 80)})"
        return Fact(took <= self.max_ms, words)


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not a JSON value")


class ValidJson(Invariant):
    """The answer is JSON."""

    def observe(self, trial: Observation) -> Fact:
        facts = [
            self._observe_one(text) for text in [turn.agent for turn in trial.answer.turns] or [trial.text]
        ]
        return min(facts, key=lambda fact: fact.holds)

    def _observe_one(self, text: str) -> Fact:
        try:
            value = json.loads(text, parse_constant=_refuse_constant)
        except (ValueError, RecursionError) as error:
            return Fact(False, f"the answer is not JSON ({error})")
        return self.observe_value(value)

    def observe_value(self, value: Any) -> Fact:
        return Fact(True, "the answer is JSON")


def _resolve_schema(value: Any, keyword: str = "") -> Any:
    """`no` is text in `enum: [yes, no]`, and a boolean in `additionalProperties: no`."""
    if keyword in ("enum", "const", "default", "examples"):
        return resolve(value, Any, [])
    if isinstance(value, dict):
        holds_names = keyword in ("properties", "$defs", "definitions")
        return {key: _resolve_schema(item, "" if holds_names else key) for key, item in value.items()}
    if keyword in ("required", "pattern", "title", "description"):
        return resolve(value, str, [])
    return [_resolve_schema(item) for item in value] if isinstance(value, list) else unwrap(value)


def _schema(value: Any, info: ValidationInfo) -> Any:
    import jsonschema

    try:
        schema = _resolve_schema(Document(folder_of(info) / value).data if isinstance(value, str) else value)
        if isinstance(schema, dict):
            jsonschema.validators.validator_for(schema).check_schema(schema)
    except UserError as error:
        raise ValueError(str(error)) from None
    except jsonschema.SchemaError as error:
        raise ValueError(f"not a JSON Schema: at {error.json_path}, {error.message}") from None
    return schema


class JsonSchema(ValidJson):
    """The answer is JSON that fits a schema."""

    definition: Annotated[dict[str, Any], KeepScalars, BeforeValidator(_schema), OrElse(("string",))] = Field(
        alias="schema"
    )
    """The schema, or the file that holds it."""

    def observe_value(self, value: Any) -> Fact:
        import jsonschema
        import referencing.exceptions

        # With an empty registry, no $ref is fetched from the network.
        kind = jsonschema.validators.validator_for(self.definition)
        try:
            errors = kind(self.definition, registry=referencing.Registry()).iter_errors(value)
            error = jsonschema.exceptions.best_match(errors)
        except referencing.exceptions.Unresolvable as missing:
            raise Undecided(f"the schema refers to {missing.ref}, which is not in it") from None
        if error is None:
            return Fact(True, "the answer fits the schema")
        return Fact(False, f"at {error.json_path}, {error.message}")
