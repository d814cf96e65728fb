"""One message of a WebSocket, as a session file holds it."""

from base64 import b64decode
from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, field_validator

from stormproxy.session.parts import Part
from stormproxy.wire.websocket import NO_CODE, Kind, Message


class SocketMessage(Part):
    ms: NonNegativeFloat
    """Milliseconds from the request."""
    type: Literal["text", "binary", "close", "turn"]
    """`turn` is no message. It marks where the backend began a response by itself."""
    text: str | None = None
    """The content, if it is valid UTF-8, or the reason of a close."""
    base64: str | None = None
    code: Annotated[int, Field(ge=0, le=0xFFFF)] | None = None
    after: Annotated[int, Field(ge=0, le=0xFFFFFFFF)] | None = None
    """For a message to the agent, how many the agent had sent by then."""

    @field_validator("base64")
    @classmethod
    def _is_base64(cls, text: str | None) -> str | None:
        b64decode(text or "", validate=True)
        return text

    @property
    def is_data(self) -> bool:
        return self.type in ("text", "binary")

    @property
    def content(self) -> bytes:
        return b64decode(self.base64) if self.base64 else (self.text or "").encode(errors="backslashreplace")

    def for_the_wire(self) -> Message:
        if self.type == "close":
            return Message.closing(self.code or NO_CODE, self.text or "")
        return Message(Kind[self.type.upper()], self.content, self.after or 0)
