"""Content encodings, chunk by chunk."""

import sys
import zlib
from collections.abc import Iterable, Iterator
from typing import Any

import brotli

from stormproxy.wire.allowance import EXPANDS_TOO_FAR, Allowance
from stormproxy.wire.messages import BODY_LIMIT

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_CODINGS = ("gzip", "deflate", "br", "zstd")
_MOST_CODINGS = 4
_INPUT_STEP = 16 * 1024
_OUTPUT_STEP = 256 * 1024


class Undecodable(Exception):
    """The bytes are not what the encoding says, or expand beyond the limit."""


class Oversized(Undecodable):
    """The bytes may be sound, but they expand beyond the limit."""


def encoding_of(headers: Iterable[tuple[str, str]]) -> str:
    """The codings of a body, in the order in which they were applied, such as `gzip` or `gzip, br`."""
    content: list[str] = []
    transfer: list[str] = []
    for name, value in headers:
        if (name := name.lower()) in ("content-encoding", "transfer-encoding"):
            (content if name == "content-encoding" else transfer).extend(value.lower().split(","))
    names = (each.strip().replace("x-gzip", "gzip") for each in content + transfer)
    return ", ".join(name for name in names if name not in ("", "identity", "chunked"))


def is_known(encoding: str) -> bool:
    codings = _codings(encoding)
    return len(codings) <= _MOST_CODINGS and all(each in _CODINGS for each in codings)


def _codings(encoding: str) -> list[str]:
    return encoding.split(", ") if encoding else []


class Decoder:
    """Expands one body. It works in small steps, so that it gives up on a bomb before it has held much of it."""

    def __init__(self, encoding: str) -> None:
        self._encoding = encoding
        self._layers = [_Layer(each) for each in reversed(_codings(encoding))] if is_known(encoding) else []

    def feed(self, data: bytes) -> bytes:
        if not (self._encoding and data):
            return data
        if not self._layers:
            raise Undecodable(f"the content encoding '{self._encoding}' is not supported")
        pieces: Iterable[bytes] = [data]
        for layer in self._layers:
            # Each layer is measured against the bytes on the wire, or the ratios of the layers would multiply.
            layer.allowance.earn(len(data))
            pieces = layer.expand(pieces)
        decoded, size = [], 0
        try:
            for piece in pieces:
                decoded.append(piece)
                if (size := size + len(piece)) >= BODY_LIMIT:
                    raise Oversized(f"the body expands beyond {BODY_LIMIT >> 20} MiB")
        except (zlib.error, brotli.error, zstd.ZstdError) as error:
            raise Undecodable(f"the body is not valid {self._encoding}") from error
        return b"".join(decoded)


class _Layer:
    def __init__(self, coding: str) -> None:
        self.allowance = Allowance()
        self._coding = coding
        self._state: Any = None

    def expand(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        for chunk in chunks:
            # What follows a gzip member is copied, so a large chunk of tiny members would take quadratic time.
            for start in range(0, len(chunk), _INPUT_STEP):
                for piece in self._pieces(chunk[start : start + _INPUT_STEP]):
                    if not self.allowance.spend(piece):
                        raise Oversized(f"the body {EXPANDS_TOO_FAR}")
                    yield piece

    def _pieces(self, data: bytes) -> Iterator[bytes]:
        has_more = True
        while has_more:
            if self._state is None or getattr(self._state, "eof", False):
                self._state = self._start(data)
            state = self._state
            if self._coding == "br":
                piece, data = state.process(data, output_buffer_limit=_OUTPUT_STEP), b""
                has_more = not state.is_finished() and bool(piece or not state.can_accept_more_data())
            else:
                piece = state.decompress(data, _OUTPUT_STEP)
                # Bytes after the end begin another gzip member or zstd frame.
                data = state.unused_data if state.eof else getattr(state, "unconsumed_tail", b"")
                has_more = bool(data) or (len(piece) == _OUTPUT_STEP and not state.eof)
            yield piece

    def _start(self, data: bytes) -> Any:
        match self._coding:
            case "gzip":
                return zlib.decompressobj(31)
            case "deflate":
                # Some servers leave out the zlib wrapper that the standard asks for.
                return zlib.decompressobj(15 if data[0] & 0x0F == 8 else -15)
            case "br":
                return brotli.Decompressor()
        return zstd.ZstdDecompressor()


def encode(encoding: str, chunks: list[bytes], *, finish: bool = True) -> list[bytes]:
    """Compress each chunk so that it can be read as soon as it arrives."""
    for coding in _codings(encoding) if chunks else ():
        chunks = _compress(coding, chunks, finish)
    return chunks


def _compress(encoding: str, chunks: list[bytes], finish: bool) -> list[bytes]:
    if encoding == "br":
        state = brotli.Compressor(quality=4)
        encoded = [state.process(chunk) + state.flush() for chunk in chunks]
        tail = state.finish()
    elif encoding == "zstd":
        state = zstd.ZstdCompressor()
        encoded = [state.compress(chunk, state.FLUSH_BLOCK) for chunk in chunks]
        tail = state.flush()
    else:
        state = zlib.compressobj(wbits=31 if encoding == "gzip" else 15)
        encoded = [state.compress(chunk) + state.flush(zlib.Z_SYNC_FLUSH) for chunk in chunks]
        tail = state.flush()
    if finish:
        encoded[-1] += tail
    return encoded
