"""The three shades in which the page shows a result. Each has a colour and a sign."""

from typing import Literal

from stormproxy.results.format import TrialResult

type Shade = Literal["bad", "unknown", "good"]

WORST_SHADE_FIRST: tuple[Shade, ...] = ("bad", "unknown", "good")


def shade_of(trial: TrialResult) -> Shade:
    return "bad" if trial.failed else "good" if trial.is_conclusive else "unknown"


def outcome_words(outcome: str) -> str:
    return outcome.replace("_", " ")
