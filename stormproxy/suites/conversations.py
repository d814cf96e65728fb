"""Conversations: arksim's, in which a simulated user pursues a goal, and our own with literal turns."""

from collections import Counter
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, PositiveInt, model_validator

from stormproxy.checks.invariants import AnyInvariant, Invariant
from stormproxy.config.documents import ConfigModel, OneOrMany, OrElse, problem_at
from stormproxy.suites.references import ProfileReference


def _content(value: Any) -> Any:
    return value.get("content") or "" if isinstance(value, dict) else value


class ConversationScenario(ConfigModel):
    scenario_id: Annotated[str, Field(min_length=1)]
    """Its name. `id` will do too."""
    goal: Annotated[str, AfterValidator(str.strip)] = ""
    turns: tuple[str, ...] = ()
    """What the user says, word for word, in place of a simulated user."""
    user_id: str = ""
    user_profile: str = ""
    agent_context: str = ""
    knowledge: Annotated[
        tuple[Annotated[str, BeforeValidator(_content), OrElse(("object",))], ...], OneOrMany
    ] = ()
    max_turns: PositiveInt = 5
    assertions: Annotated[tuple[AnyInvariant, ...], OneOrMany] = ()
    invariants: Annotated[tuple[AnyInvariant, ...], OneOrMany] = ()
    profile: ProfileReference | None = None
    """Faults of its own, in place of the suite's profiles."""
    tags: Annotated[tuple[str, ...], OneOrMany] = ()
    category: str = "conversations"
    priority: int = 2
    origin: Any = None

    @model_validator(mode="before")
    @classmethod
    def _short_name(cls, data: Any) -> Any:
        if isinstance(data, dict) and "id" in data:
            return {"scenario_id" if key == "id" else key: value for key, value in data.items()}
        return data

    @model_validator(mode="after")
    def _has_something_to_say(self) -> Self:
        if not (self.goal or self.turns):
            raise problem_at(
                "goal", "is empty or missing; say what the user wants, or list the user's `turns`"
            )
        return self

    @property
    def id(self) -> str:
        return self.scenario_id

    @property
    def opening(self) -> str:
        return self.turns[0] if self.turns else self.goal

    @property
    def checks(self) -> tuple[Invariant, ...]:
        """The checks to run. An assertion that expects no call is left out, because it always holds."""
        return tuple(check for check in self.assertions + self.invariants if getattr(check, "expected", True))


class ConversationFile(ConfigModel):
    schema_version: str = "v1"
    scenarios: tuple[ConversationScenario, ...]

    @model_validator(mode="after")
    def _ids_differ(self) -> Self:
        for name, times in Counter(each.id for each in self.scenarios).items():
            if times > 1:
                raise problem_at("scenarios", f"two have the scenario_id '{name}'; rename one")
        return self
