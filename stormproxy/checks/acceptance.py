"""Failures that a team has decided to live with."""

from fnmatch import fnmatchcase
from typing import Annotated

from pydantic import AfterValidator, StringConstraints

from stormproxy.config.documents import ConfigModel, OneOrMany, choose
from stormproxy.faults import FAULTS
from stormproxy.history import History

_Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


def _fault(name: str) -> str:
    return choose("fault", name, FAULTS)


class Acceptance(ConfigModel):
    """Every key that is given must hold."""

    check: _Text
    """The id of the check that failed, such as `crash`."""
    fault: Annotated[tuple[Annotated[str, AfterValidator(_fault)], ...], OneOrMany] = ()
    """The fault that brought it about. Of several in one trial, that is the last."""
    call: str | None = None
    """Part of the name of the call that the fault struck, or a glob. `model` is any call to a model."""
    location: str | None = None
    """Part of the place of a crash or hang, such as `agent.py` or `in refund`."""
    reason: _Text
    """Why it is accepted. Reports show this."""

    def covers(self, check: str | None, history: History) -> bool:
        struck = history.last_struck
        faults = [each for each in history.faults if each.spoils] or history.faults
        last = (struck.faults if struck else faults)[-1:]
        names = (struck.label, struck.name, "model" * (struck.kind == "model")) if struck else ()
        stack = history.answer.stack if history.answer else None
        return (
            (check or "").lower() == self.check.lower()
            and (not self.fault or any(each.fault in self.fault for each in last))
            and _holds(self.call, *names)
            and _holds(self.location, str((stack and stack.location) or ""))
        )

    def __str__(self) -> str:
        given = {
            "check": self.check,
            "fault": ", ".join(self.fault),
            "call": self.call,
            "location": self.location,
        }
        return "{" + ", ".join(f"{key}: {value}" for key, value in given.items() if value) + "}"


def _holds(part: str | None, *texts: str) -> bool:
    return not part or any(fnmatchcase(text.lower(), f"*{part.lower()}*") for text in texts)
