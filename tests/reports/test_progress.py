"""What a hunt says as it goes, where there is no terminal for a bar."""

import io
import math
from types import SimpleNamespace

import pytest
from rich.console import Console

from stormproxy.checks.base import Outcome
from stormproxy.engine.events import FindingConfirmed, StageEntered, TrialFinished, TrialsPlanned
from stormproxy.reports.progress import ProgressDisplay
from stormproxy.results.format import Finding


def test_a_hunt_names_its_stage_and_counts_its_trials_by_the_clock():
    out, now = io.StringIO(), [0]
    with ProgressDisplay(
        Console(file=out, force_terminal=False, width=200), terse=True, clock=lambda: now[0]
    ) as progress:
        progress.show(StageEntered("Sweep"))
        progress.show(TrialsPlanned(9))
        for number in range(7):
            now[0] += 7
            progress.show(TrialFinished(SimpleNamespace(failed=number == 4, is_conclusive=True)))
    assert out.getvalue().splitlines() == [
        "Sweep…",
        "  3 of 9 planned trials are done, and 0 failed; about 40 seconds left in this stage.",
        "  6 of 9 planned trials are done, and 1 failed; about 20 seconds left in this stage.",
    ]


@pytest.mark.parametrize(("budget", "left"), [(math.inf, "16 minutes"), (60, "30 seconds")])
def test_the_time_left_is_no_more_than_the_stages_budget(budget, left):
    out, now = io.StringIO(), [0]
    progress = ProgressDisplay(
        Console(file=out, force_terminal=False, width=200), terse=True, clock=lambda: now[0]
    )
    progress.show(StageEntered("Pairs", budget))
    progress.show(TrialsPlanned(100))
    for now[0] in (5, 10, 30):
        progress.show(TrialFinished(SimpleNamespace(failed=False, is_conclusive=True)))
    assert f"about {left} left" in out.getvalue()


@pytest.mark.parametrize("is_terminal", [False, True])
@pytest.mark.parametrize(("quiet", "shown"), [(False, "  Found: The agent waits for ever.\n"), (True, "")])
def test_a_finding_gets_one_plain_line(is_terminal, quiet, shown):
    out = io.StringIO()
    console = Console(file=out, force_terminal=is_terminal, highlight=False)
    finding = Finding(outcome=Outcome.HUNG, cause="waits for ever", file="", trials=("t",))
    ProgressDisplay(console, quiet=quiet, terse=True).show(FindingConfirmed(finding))
    assert out.getvalue() == shown
