"""WebSocket messages (RFC 6455), and the frames that carry them, compressed or not (RFC 7692)."""

import itertools
import zlib
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Self

from wsproto.frame_protocol import FrameProtocol, Opcode, XorMaskerSimple
from wsproto.utilities import generate_accept_token

from stormproxy.wire.allowance import EXPANDS_TOO_FAR, Allowance
from stormproxy.wire.messages import BODY_LIMIT, Head, Headers, Request, header, without

NORMAL_CLOSURE = 1000
NO_CODE = 1005
"""What a client reports for a close frame that holds no code."""
INTERNAL_ERROR = 1011
SERVICE_RESTART = 1012
TRY_AGAIN_LATER = 1013

_LONGEST_CONTROL = 125
_LONGEST_HEADER = 14
_INFLATE_STEP = 1024 * 1024
_DEFLATE_TAIL = b"\x00\x00\xff\xff"


class Kind(IntEnum):
    """The opcodes of RFC 6455, and one mark of our own, which is never sent."""

    TEXT = 1
    BINARY = 2
    CLOSE = 8
    PING = 9
    PONG = 10
    TURN = 16
    """The backend began a response that the agent had not asked for."""


@dataclass(frozen=True, slots=True)
class Message:
    kind: Kind
    content: bytes = b""
    after: int = field(default=0, compare=False)
    """For a message to the agent, how many the agent had sent by then."""
    compressed_size: int = field(default=0, compare=False)
    """Its size on the wire, if it came compressed."""

    @classmethod
    def closing(cls, code: int, reason: str = "") -> Self:
        words = reason.encode(errors="replace")[: _LONGEST_CONTROL - 2].decode(errors="ignore").encode()
        return cls(Kind.CLOSE, b"" if code == NO_CODE else code.to_bytes(2) + words)

    def fits(self, allowance: Allowance) -> bool:
        """Charge a compressed message to the allowance of its record. Returns False if that is used up."""
        allowance.earn(self.compressed_size)
        return not self.compressed_size or allowance.spend(self.content)

    @property
    def is_data(self) -> bool:
        return self.kind in (Kind.TEXT, Kind.BINARY)

    @property
    def is_ping_or_pong(self) -> bool:
        return self.kind in (Kind.PING, Kind.PONG)

    @property
    def code(self) -> int:
        return int.from_bytes(self.content[:2]) if self.content else NO_CODE

    @property
    def reason(self) -> str:
        return self.content[2:].decode(errors="replace")


def may_be_sent(code: int) -> bool:
    """Whether a close frame may hold this code. Clients take any other for a breach of the protocol."""
    return 3000 <= code < 5000 or (1000 <= code <= 1014 and code not in (1004, NO_CODE, 1006))


def is_control_frame(first_byte: int) -> bool:
    return bool(first_byte & 0x08)


def is_handshake(request: Request) -> bool:
    is_plain_get = request.method == "GET" and request.http_version == "HTTP/1.1" and not request.body
    return is_plain_get and header(request.headers, "upgrade").lower() == "websocket"


def accepting(request: Request, recorded: Headers) -> Head:
    """A recorded acceptance, made to fit this handshake. It declines compression, as a server always may."""
    key = header(request.headers, "sec-websocket-key").encode("latin-1")
    own = [("Sec-WebSocket-Accept", generate_accept_token(key).decode())]
    offered = [each.strip() for each in header(request.headers, "sec-websocket-protocol").split(",")]
    if (chosen := header(recorded, "sec-websocket-protocol")) and offered[0]:
        own.append(("Sec-WebSocket-Protocol", chosen if chosen in offered else offered[0]))
    stale = ("sec-websocket-accept", "sec-websocket-protocol", "sec-websocket-extensions")
    return Head(101, (*without(recorded, stale), *own))


def frames_of(message: Message, *, masked: bool, fragments: int = 1) -> bytes:
    """The message as uncompressed frames, which are legal whatever the two sides agreed."""
    serialise, content = FrameProtocol(masked, [])._serialize_frame, message.content
    count = max(1, min(fragments, len(content))) if message.is_data else 1
    edges = [len(content) * number // count for number in range(count + 1)]
    return b"".join(
        serialise(
            Opcode.CONTINUATION if start else Opcode(message.kind), content[start:end], end == edges[-1]
        )
        for start, end in itertools.pairwise(edges)
    )


class Unreadable(Exception):
    """The frames break the protocol or use an unknown extension, or a message is too large to hold."""


class Reader:
    """Joins one side's frames into messages.

    wsproto's own reader does not tell where a frame's bytes end, and puts no limit on what a message expands to.
    """

    def __init__(self) -> None:
        self.was_compressed = False
        """Whether the latest text or binary message came compressed."""
        self._frame = bytearray()
        self._content = bytearray()
        self._kind: Kind | None = None
        self._inflater = zlib.decompressobj(-zlib.MAX_WBITS)

    @property
    def is_between_messages(self) -> bool:
        return not self._frame and self._kind is None

    def read(self, data: memoryview) -> tuple[int, Message | None]:
        """Read to the end of one frame at most. Returns the number of bytes used, and any message that they end."""
        sizes = _sizes(bytes(self._frame[:_LONGEST_HEADER]) + bytes(data[:_LONGEST_HEADER]))
        if sizes is None:
            self._frame += data
            return len(data), None
        start, length = sizes
        self._require_room(length)
        used = min(len(data), start + length - len(self._frame))
        self._frame += data[:used]
        if len(self._frame) < start + length:
            return used, None
        frame, self._frame = self._frame, bytearray()
        is_masked = frame[1] & 0x80
        payload = (
            XorMaskerSimple(frame[start - 4 : start]).process(frame[start:]) if is_masked else frame[start:]
        )
        return used, self._add(frame[0], bytes(payload))

    def _add(self, first_byte: int, payload: bytes) -> Message | None:
        opcode, is_final = first_byte & 0x0F, first_byte & 0x80
        if first_byte & 0x30:
            raise Unreadable("a frame uses an unknown extension")
        if opcode in (Kind.CLOSE, Kind.PING, Kind.PONG) and len(payload) <= _LONGEST_CONTROL:
            return Message(Kind(opcode), payload)
        if opcode in (Kind.TEXT, Kind.BINARY) and self._kind is None:
            self._kind, self.was_compressed = Kind(opcode), bool(first_byte & 0x40)
        elif opcode or self._kind is None:
            raise Unreadable("a frame breaks the WebSocket protocol")
        self._content += payload
        if not is_final:
            return None
        kind, content, self._kind, self._content = self._kind, bytes(self._content), None, bytearray()
        if self.was_compressed:
            return Message(kind, self._inflated(content), compressed_size=len(content))
        return Message(kind, content)

    def _inflated(self, content: bytes) -> bytes:
        # One inflater serves whether or not the sender keeps its context, until the sender ends its stream.
        if self._inflater.eof:
            self._inflater = zlib.decompressobj(-zlib.MAX_WBITS)
        allowance, rest, size = Allowance(), content + _DEFLATE_TAIL, 0
        allowance.earn(len(content))
        pieces: list[bytes] = []
        while not pieces or (len(pieces[-1]) == _INFLATE_STEP and not self._inflater.eof):
            try:
                pieces.append(self._inflater.decompress(rest, _INFLATE_STEP))
            except zlib.error:
                raise Unreadable("a compressed message is not valid") from None
            rest, size = self._inflater.unconsumed_tail, size + len(pieces[-1])
            self._require_room(size)
            if not allowance.spend(pieces[-1]):
                raise Unreadable(f"a message {EXPANDS_TOO_FAR}")
        return b"".join(pieces)

    def _require_room(self, size: int) -> None:
        if len(self._content) + size > BODY_LIMIT:
            raise Unreadable(f"a message is larger than {BODY_LIMIT >> 20} MiB")


def _sizes(start: bytes) -> tuple[int, int] | None:
    """The lengths of a frame's header and payload, or None if the header has not all arrived."""
    if len(start) < 2:
        return None
    extra = {126: 2, 127: 8}.get(start[1] & 0x7F, 0)
    size = 2 + extra + (4 if start[1] & 0x80 else 0)
    length = int.from_bytes(start[2 : 2 + extra]) if extra else start[1] & 0x7F
    return (size, length) if len(start) >= size else None
