"""A requirement in plain words, which the suite's model judges."""

from typing import Any

from pydantic import model_validator

from stormproxy.checks.base import Observation
from stormproxy.checks.invariants.base import Fact, Invariant, Text, Undecided
from stormproxy.core.text import excerpt


class Rubric(Invariant):
    """The suite's model finds that the answer meets a requirement."""

    criteria: Text
    """What a good answer does. `rubric` or `value` will do too."""

    @model_validator(mode="before")
    @classmethod
    def _other_names(cls, data: Any) -> Any:
        if not isinstance(data, dict) or "criteria" in data:
            return data
        return {"criteria" if key in ("rubric", "value") else key: value for key, value in data.items()}

    def observe(self, trial: Observation) -> Fact:
        grade = next((each for each in trial.answer.grades or () if each.criteria == self.criteria), None)
        if grade is None:
            raise Undecided("the suite's model gave no grade that quotes the answer")
        said = f"'{excerpt(grade.quote or trial.answer.text, 120)}'"
        verb = "meets" if grade.is_met else "does not meet"
        return Fact(
            grade.is_met,
            f"the model found that {said} {verb} '{excerpt(self.criteria, 80)}': {excerpt(grade.reason, 200)}",
        )
