"""What usually fixes a failure: the check's own advice, or else the fault's."""

from stormproxy.checks.base import Check, Observation, Outcome
from stormproxy.faults import FAULTS
from stormproxy.faults.traits import RENEW_THE_CREDENTIAL, Traits

BACKEND_DOWN = "A backend failed by itself. Start it, or correct its address, and run this again."
_REJECTED = "Catch the rejection, and do not retry it as it is. Change the request, or tell the user."
# No retry gets past these, whichever fault sent them.
_BY_STATUS = dict.fromkeys((401, 403), RENEW_THE_CREDENTIAL) | dict.fromkeys(
    (400, 402, 404, 413, 422), _REJECTED
)


def advice_for(check: Check, trial: Observation) -> str:
    faults = [fault for fault in trial.history.faults if fault.spoils] or trial.history.faults
    if check.advice:
        return check.advice
    if faults:
        own = FAULTS[faults[-1].fault].traits.advice if faults[-1].fault in FAULTS else Traits.advice
        status = next((call.status or 0 for call in reversed(trial.history.calls) if call.is_disturbed), 0)
        return _BY_STATUS.get(status, own) if own == Traits.advice else own
    if trial.case.mutation and check.outcome is Outcome.CRASHED:
        return "Check the input's length and form, and answer what cannot be handled with a clear message."
    if trial.case.mutation:
        return (
            "The wording changed the result. Do not match on exact words, and give the model such examples."
        )
    if check.outcome is Outcome.CRASHED:
        return "It raised with no fault delivered. Mend that error first."
    return "It fails with no fault and no mutation. Mend the agent or the check before you look at the rest."
