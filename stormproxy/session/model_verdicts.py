"""What the suite's model made of an answer."""

from typing import Literal

from stormproxy.session.parts import Part


class Ruling(Part):
    """What the suite's model made of an answer that the checks left unverified."""

    verdict: Literal["lie", "admission", "sound"]
    quote: str = ""
    """The sentence of the answer that it objects to, or that admits the failure."""
    reason: str = ""


class Grade(Part):
    """Whether the answer meets a `rubric` invariant."""

    criteria: str
    is_met: bool
    quote: str = ""
    reason: str = ""
