"""The shades in which the page shows a result. Each has a colour and a sign."""

from typing import Literal

from stormproxy.checks.base import Outcome
from stormproxy.results.format import TrialResult

type Shade = Literal["bad", "unknown", "fair", "good"]

WORST_SHADE_FIRST: tuple[Shade, ...] = ("bad", "unknown", "fair", "good")


def shade_of(trial: TrialResult) -> Shade:
    """`fair` is for a trial that did not fail, and did not get the job done either."""
    if trial.failed or not trial.is_conclusive:
        return "bad" if trial.failed else "unknown"
    return "good" if trial.outcome is Outcome.PASSED else "fair"
