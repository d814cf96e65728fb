"""One JSON value to a line."""

from stormproxy.dialects.framing.base import Event, Framing
from stormproxy.wire.json_values import parse


class JsonLines(Framing):
    # The keep-alive is a space, because a blank line breaks Ollama's client.
    comment = b" "

    def wrap(self, payload: bytes, like: Event) -> bytes:
        return payload + b"\n"

    def _find_end(self) -> int | None:
        return self._buffer.find(b"\n", self._scanned) + 1 or None

    def _read(self, raw: bytes) -> Event:
        payload = raw.strip()
        return Event(parse(payload), payload=payload or None, raw=raw)
