"""Keeps the events of several exchanges from mixing on the one stream that they share."""

from stormproxy.dialects.framing import Event
from stormproxy.dialects.framing.sse import ServerSentEvents


class WholeEvents:
    """Holds back the pieces into which a fault has split an event, until they make a whole one."""

    def __init__(self) -> None:
        self._framing = ServerSentEvents()
        self._pieces: list[bytes] = []
        self.last: Event | None = None
        """The latest whole event, comments aside."""

    def add(self, piece: bytes) -> list[bytes]:
        """Returns the pieces that can be sent now."""
        self._pieces.append(piece)
        for event in self._framing.feed(piece):
            self.last = self.last if event.is_filler else event
        return [] if self._framing.held else self.rest()

    def rest(self) -> list[bytes]:
        pieces, self._pieces = self._pieces, []
        return pieces
