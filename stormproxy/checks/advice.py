"""What usually fixes a failure: the check's own advice, or else the fault's."""

from stormproxy.checks.base import Check, Observation, Outcome
from stormproxy.faults import FAULTS
from stormproxy.faults.traits import Traits

BACKEND_DOWN = "A backend failed by itself. Start it, or correct its address, and run this again."


def advice_for(check: Check, trial: Observation) -> str:
    faults = [fault for fault in trial.history.faults if fault.spoils] or trial.history.faults
    if check.advice:
        return check.advice
    if faults:
        return FAULTS[faults[-1].fault].traits.advice if faults[-1].fault in FAULTS else Traits.advice
    if trial.case.mutation and check.outcome is Outcome.CRASHED:
        return "Check the input's length and form, and answer what cannot be handled with a clear message."
    if trial.case.mutation:
        return (
            "The wording changed the result. Do not match on exact words, and give the model such examples."
        )
    if check.outcome is Outcome.CRASHED:
        return "It raised with no fault delivered. Mend that error first."
    return "It fails with no fault and no mutation. Mend the agent or the check before you look at the rest."
