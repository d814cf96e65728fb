"""One direction of a WebSocket. A message that is passed on unchanged keeps the bytes that it came in."""

from collections.abc import Callable, Iterator

from stormproxy.wire.websocket import Message, Reader, Unreadable, frames_of, is_control_frame


class Direction:
    def __init__(self, write: Callable[[bytes], None], *, masked: bool) -> None:
        self.is_intact = True
        """The receiver has had every compressed message. If not, it cannot expand any that refer to those."""
        self.is_unread = False
        """The frames could not be read, so bytes pass as they are."""
        self._write = write
        self._masked = masked
        self._reader = Reader()
        self._held = bytearray()
        self._is_passing = False
        self._current: Message | None = None
        self._interjected: list[Message] = []
        self._postponed = bytearray()

    def read(self, data: bytes, may_pass: Callable[[bool], bool]) -> Iterator[Message]:
        """Yields each message, for the caller to `send` or not. Raises Unreadable.

        As a message begins, `may_pass` is told whether it is a control frame. If it returns True, the bytes are written
        as they arrive, without waiting for the rest.
        """
        rest = memoryview(data)
        while rest:
            if self._reader.is_between_messages:
                self._is_passing = may_pass(is_control_frame(rest[0])) and self.is_intact
            try:
                used, message = self._reader.read(rest)
            except Unreadable:
                self._held += rest
                raise
            (self._write if self._is_passing else self._held.extend)(bytes(rest[:used]))
            rest = rest[used:]
            if message and message.is_ping_or_pong and not self._reader.is_between_messages:
                self._interjected.append(message)
            elif message:
                yield from self._offer(message)

    def send(self, message: Message, fragments: int = 1) -> None:
        is_as_it_came = message == self._current and (fragments == 1 or self._is_passing)
        if is_as_it_came and (self.is_intact or not (message.is_data and self._reader.was_compressed)):
            self._current = None
            self._write(bytes(self._held))
        elif self._is_passing and not self._reader.is_between_messages:
            self._postponed += frames_of(message, masked=self._masked)
        else:
            self._write(frames_of(message, masked=self._masked, fragments=fragments))

    def stop_reading(self) -> None:
        self.is_unread = True
        self._write(bytes(self._held))
        self._held, self._reader = bytearray(), Reader()

    def _offer(self, message: Message) -> Iterator[Message]:
        self._current = message
        yield message
        was_kept_back = self._current is not None and not self._is_passing
        self.is_intact &= not (was_kept_back and message.is_data and self._reader.was_compressed)
        self._write(bytes(self._postponed))
        self._current, self._held, self._postponed = None, bytearray(), bytearray()
        # Pings that came between the fragments were held with them, and must not be lost with them.
        interjected, self._interjected = self._interjected, []
        yield from interjected if was_kept_back else ()
