"""Where a trial first departs from its clean run."""

from typing import NamedTuple

from stormproxy.history import Call, History


class Difference(NamedTuple):
    text: str
    call: int | None = None
    clean_call: int | None = None
    part: str = "call"
    """`prompt`, `call` or `answer`."""


def first_difference(trial: History, clean: History) -> Difference | None:
    """Calls are paired by what they ask, since parallel ones come in any order."""
    if trial.prompt != clean.prompt:
        return Difference("The prompt is not that of the clean run.", part="prompt")
    unpaired = list(clean.calls)
    for call in trial.calls:
        alike = [each for each in unpaired if each.label == call.label]
        twin = next(
            (each for each in alike if call.kind == "model" or each.arguments == call.arguments), None
        )
        if twin is None and alike:
            return Difference("Its arguments are not those of the clean run.", call.number, alike[0].number)
        if twin is None:
            return Difference("The clean run did not make this call.", call.number)
        if why := _change_of_reply(call, twin):
            return Difference(why, call.number, twin.number)
        unpaired.remove(twin)
    if unpaired:
        return Difference("The trial never made this call.", clean_call=unpaired[0].number)
    if trial.text != clean.text:
        return Difference("The calls are the same, and the answer is not.", part="answer")
    return None


def _change_of_reply(call: Call, twin: Call) -> str:
    if call.summary != twin.summary:
        return f"The agent got {call.summary}, where the clean run got {twin.summary}."
    if call.faults:
        return "A fault changed this reply." if call.is_disturbed else "A fault delayed this reply."
    return ""
