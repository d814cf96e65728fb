"""AWS's binary event stream: lengths, headers and a payload, under two checksums."""

import base64
import struct
import zlib

from stormproxy.dialects.framing.base import Event, Framing
from stormproxy.wire.json_values import object_at, parse, serialise, text_at

CHUNK = "chunk"
"""InvokeModel's only event, which holds the model's own JSON in base64. That JSON is taken as the payload."""

_PRELUDE = struct.Struct(">III")
_CHECKSUM = struct.Struct(">I")
_STRING = 7


class AwsEventStream(Framing):
    binary = True

    def wrap(self, payload: bytes, like: Event) -> bytes:
        headers = _header_bytes(like.raw) if like.raw else _headers_for(like.name)
        outer = object_at(parse(_payload_bytes(like.raw))) if like.name == CHUNK and like.raw else {}
        if like.name == CHUNK and (not like.raw or _json_in_chunk(outer)):
            payload = serialise(outer | {"bytes": base64.b64encode(payload).decode()})
        lengths = struct.pack(
            ">II", _PRELUDE.size + len(headers) + len(payload) + _CHECKSUM.size, len(headers)
        )
        frame = lengths + _CHECKSUM.pack(zlib.crc32(lengths)) + headers + payload
        return frame + _CHECKSUM.pack(zlib.crc32(frame))

    def _find_end(self) -> int | None:
        size = _frame_size(bytes(self._buffer[: _PRELUDE.size]))
        return size if size and size <= len(self._buffer) else None

    def _read(self, raw: bytes) -> Event:
        if _frame_size(raw) != len(raw):
            return Event(payload=None, raw=raw)
        headers, payload = _header_bytes(raw), _payload_bytes(raw)
        name = _string_header(headers, ":event-type") or _string_header(headers, ":exception-type")
        if name == CHUNK:
            payload = _json_in_chunk(parse(payload)) or payload
        return Event(parse(payload), name, payload, raw)


def _frame_size(start: bytes) -> int | None:
    if len(start) < _PRELUDE.size:
        return None
    size, headers, checksum = _PRELUDE.unpack_from(start)
    sound = checksum == zlib.crc32(start[:8]) and size >= _PRELUDE.size + headers + _CHECKSUM.size
    return int(size) if sound else None


def _header_bytes(frame: bytes) -> bytes:
    return frame[_PRELUDE.size : _PRELUDE.size + _PRELUDE.unpack_from(frame)[1]]


def _payload_bytes(frame: bytes) -> bytes:
    return frame[_PRELUDE.size + len(_header_bytes(frame)) : -_CHECKSUM.size]


def _json_in_chunk(chunk: object) -> bytes:
    try:
        inner = base64.b64decode(text_at(chunk, "bytes"), validate=True)
    except ValueError:
        return b""
    return inner if inner.lstrip().startswith(b"{") else b""


def _label(name: str) -> bytes:
    return bytes([len(name), *name.encode(), _STRING])


def _string_header(headers: bytes, name: str) -> str:
    rest = headers.partition(_label(name))[2]
    return rest[2 : 2 + int.from_bytes(rest[:2])].decode(errors="replace")


def _headers_for(name: str) -> bytes:
    kind = "exception" if name.endswith("Exception") else "event"
    fields = {f":{kind}-type": name, ":content-type": "application/json", ":message-type": kind}
    return b"".join(_label(key) + len(value).to_bytes(2) + value.encode() for key, value in fields.items())
