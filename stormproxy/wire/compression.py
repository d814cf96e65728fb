"""Content encodings, chunk by chunk."""

import sys
import zlib
from collections.abc import Iterable
from typing import Any

import brotli

from stormproxy.wire.messages import BODY_LIMIT, header

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_KNOWN = ("", "gzip", "deflate", "br", "zstd")


class Undecodable(Exception):
    """The bytes are not what the encoding says, or expand beyond the limit."""


def encoding_of(headers: Iterable[tuple[str, str]]) -> str:
    name = header(headers, "content-encoding").strip().lower()
    return {"identity": "", "x-gzip": "gzip"}.get(name, name)


def is_known(encoding: str) -> bool:
    return encoding in _KNOWN


class Decoder:
    def __init__(self, encoding: str) -> None:
        self._encoding = encoding
        self._state: Any = None

    def feed(self, data: bytes) -> bytes:
        if not self._encoding:
            return data
        decoded = bytearray()
        try:
            while data and len(decoded) < BODY_LIMIT:
                piece, data = self._expand(data)
                decoded += piece
        except (zlib.error, brotli.error, zstd.ZstdError) as error:
            raise Undecodable(f"the body is not valid {self._encoding}") from error
        if len(decoded) >= BODY_LIMIT:
            raise Undecodable(f"the body expands beyond {BODY_LIMIT >> 20} MiB")
        return bytes(decoded)

    def _expand(self, data: bytes) -> tuple[bytes, bytes]:
        """What the data expands to, and the bytes that begin another gzip member or zstd frame."""
        if self._state is None or getattr(self._state, "eof", False):
            self._state = self._start(data)
        if self._encoding == "br":
            return self._state.process(data, output_buffer_limit=BODY_LIMIT), b""
        return self._state.decompress(data, BODY_LIMIT), self._state.unused_data

    def _start(self, data: bytes) -> Any:
        match self._encoding:
            case "gzip":
                return zlib.decompressobj(31)
            case "deflate":
                # Some servers leave out the zlib wrapper that the standard asks for.
                return zlib.decompressobj(15 if data[0] & 0x0F == 8 else -15)
            case "br":
                return brotli.Decompressor()
            case "zstd":
                return zstd.ZstdDecompressor()
        raise Undecodable(f"the content encoding '{self._encoding}' is not supported")


def encode(encoding: str, chunks: list[bytes], *, finish: bool = True) -> list[bytes]:
    """Compress each chunk so that it can be read as soon as it arrives."""
    if not encoding or not chunks:
        return chunks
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
