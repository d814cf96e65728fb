"""Server-sent events."""

import re

from stormproxy.dialects.framing.base import Event, Framing
from stormproxy.wire.json_values import parse

_BLANK_LINE = re.compile(rb"\r\n\r\n|\n\n|\r\r\n?|\n\r\n?")
_BOM = b"\xef\xbb\xbf"


class ServerSentEvents(Framing):
    comment = b": keep-alive\n\n"

    def wrap(self, payload: bytes, like: Event) -> bytes:
        newline = b"\r\n" if like.raw.endswith(b"\r\n") else b"\n"
        lines = [line for line in like.raw.removeprefix(_BOM).splitlines() if line]
        kept = [line for line in lines if not line.startswith((b"data:", b"event:"))]
        kept += [b"event: " + like.name.encode()] if like.name else []
        return newline.join([*kept, *(b"data: " + line for line in payload.split(b"\n")), b"", b""])

    def _find_end(self) -> int | None:
        found = _BLANK_LINE.search(self._buffer, max(self._scanned - 4, 0))
        if found is None or (found.end() == len(self._buffer) and found[0].endswith(b"\r")):
            return None  # A last CR may be half of a CRLF.
        return found.end()

    def _read(self, raw: bytes) -> Event:
        name, data = "", []
        for line in raw.removeprefix(_BOM).splitlines():
            field, _, value = line.partition(b":")
            if field == b"data":
                data.append(value.removeprefix(b" "))
            elif field == b"event":
                name = value.strip().decode(errors="replace")
        if not any(data):
            return Event(name=name, payload=None, raw=raw)
        payload = b"\n".join(data)
        return Event(parse(payload), name, payload, raw)
