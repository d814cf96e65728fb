"""Answers compared by what they mean."""

from typing import Annotated

from pydantic import Field

from stormproxy.checks.base import Observation
from stormproxy.checks.embeddings import load_embedder
from stormproxy.checks.invariants.base import Fact, Invariant, Text, Undecided
from stormproxy.core.text import excerpt

Threshold = Annotated[float, Field(ge=0, le=1)]


class _Comparison(Invariant):
    def prepare(self) -> None:
        load_embedder()

    def compare(self, trial: Observation, other: str, name: str, threshold: float) -> Fact:
        similarity = load_embedder().similarity(trial.text, other)
        words = f"the answer's similarity to {name} is {similarity:.2f}, and the threshold is {threshold:g}"
        return Fact(similarity >= threshold, words)


class Similarity(_Comparison):
    """The answer means much the same as the expected one."""

    expected: Text
    threshold: Threshold = 0.8

    def observe(self, trial: Observation) -> Fact:
        return self.compare(trial, self.expected, f"'{excerpt(self.expected, 60)}'", self.threshold)


class BehaviorUnchanged(_Comparison):
    """The answer means much the same as the baseline's."""

    baseline: Text = "auto"
    """`auto` for the same prompt's clean answer, or a text."""
    similarity_threshold: Threshold = 0.75

    def applies_to(self, trial: Observation) -> bool:
        is_the_baseline = self.baseline == "auto" and trial.baseline is None and not trial.under_profile
        return not is_the_baseline and super().applies_to(trial)

    def observe(self, trial: Observation) -> Fact:
        if self.baseline != "auto":
            return self.compare(
                trial, self.baseline, f"'{excerpt(self.baseline, 60)}'", self.similarity_threshold
            )
        if trial.baseline is None:
            raise Undecided("this prompt has no clean run to compare with")
        return self.compare(trial, trial.baseline.text, "the baseline's", self.similarity_threshold)
