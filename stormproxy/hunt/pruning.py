"""Saves tokens by not asking the model twice about failures that the agent has treated alike.

Every trial still runs, up to the first model call that no recording answers. What the agent's own code does with
a fault is therefore always tested. Only the model's part is taken from a trial that reached the same point.
"""

import re
from collections.abc import Hashable
from itertools import takewhile

from stormproxy.engine.trials import TrialRun
from stormproxy.history import Call, History
from stormproxy.history.results import reports_failure

SWOLLEN = "swollen"
"""The situation of any trial whose request is so large that it tests the model's limit, whichever tool swelled it."""
_SWELLING = 5
_NUMBERS = re.compile(r"\w*\d\w*")


def situation_of(run: TrialRun) -> Hashable | None:
    """What had happened by the trial's first new call to a model. None if it made no such call."""
    history, baseline = run.history, run.trial.baseline or History(())
    first = next((each for each in history.model_calls if each.source in ("backend", "proxy")), None)
    if first is None:
        return None
    if len(first.sent) > _SWELLING * max((len(each.sent) for each in baseline.model_calls), default=0) > 0:
        return SWOLLEN
    before = [call for call in history.calls if call.start < first.start or call.number < first.number]
    later_faults = [each["fault"] for each in _unspent_rules(run, before)]
    return run.trial.target, tuple(map(_outline, before)), tuple(later_faults)


def model_calls_left(run: TrialRun) -> int:
    """How many of the clean run's calls to a model the trial had yet to make when it was stopped."""
    baseline = run.trial.baseline or History(())
    made = takewhile(lambda each: each.source != "proxy", run.history.model_calls)
    return len(baseline.model_calls) - len(list(made))


def _unspent_rules(run: TrialRun, before: list[Call]) -> list[dict[str, object]]:
    """A fault that has yet to strike makes the rest of the trial its own."""
    struck = {fault.rule.rpartition("#")[2] for call in before for fault in call.faults}
    rules = run.trial.profile.as_written().get("rules", []) if run.trial.profile else []
    return [each for each in rules if each.get("name") not in struck]


def _outline(call: Call) -> Hashable:
    if not call.is_disturbed:
        return call.identity
    request, status = call.request, call.status or 0
    if request and (request.is_error or reports_failure(request.shown)):
        # A model may retry after a passing failure, and not after a refusal.
        told: Hashable = "refused" if 400 <= status < 500 and status not in (408, 429) else "failed"
    else:
        told = (
            _NUMBERS.sub("", request.shown if request else call.result),
            None if request else call.fault_effects,
        )
    return call.identity, told, call.writes is not False and (call.took_effect, call.may_have_landed)
