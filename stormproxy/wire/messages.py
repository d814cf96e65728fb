"""Requests, and the steps that a response is made of."""

from collections.abc import AsyncIterator, Iterable
from dataclasses import dataclass, replace

# Headers are decoded as Latin-1, which keeps every byte. Their order, case and repeats are kept too.
type Headers = tuple[tuple[str, str], ...]

# At most this many bytes of one body are held in memory, to edit or to record it.
BODY_LIMIT = 32 * 1024 * 1024
HEAD_LIMIT = 256 * 1024

# Headers that describe the exact bytes of a body, and are false once it is edited.
BODY_HEADERS = frozenset(
    {
        "content-length",
        "content-encoding",
        "transfer-encoding",
        "content-md5",
        "content-digest",
        "x-amz-crc32",
    }
)


def header(headers: Iterable[tuple[str, str]], name: str) -> str:
    """The first value of a header, named in lower case; empty if there is none."""
    for key, value in headers:
        if key.lower() == name:
            return value
    return ""


def without(headers: Iterable[tuple[str, str]], names: Iterable[str]) -> Headers:
    return tuple(pair for pair in headers if pair[0].lower() not in names)


def media_type(headers: Iterable[tuple[str, str]]) -> str:
    return header(headers, "content-type").partition(";")[0].strip().lower()


@dataclass(frozen=True, slots=True)
class Request:
    method: str
    scheme: str
    host: str
    port: int
    target: str
    """The path with its query."""
    headers: Headers = ()
    body: bytes = b""
    http_version: str = "HTTP/1.1"
    partial: bool = False
    """`body` is only the start: the rest is relayed as it arrives."""

    @property
    def path(self) -> str:
        return self.target.partition("?")[0]

    @property
    def authority(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return host if self.port == (443 if self.scheme == "https" else 80) else f"{host}:{self.port}"

    @property
    def url(self) -> str:
        return f"{self.scheme}://{self.authority}{self.target}"


@dataclass(frozen=True, slots=True)
class Head:
    status: int
    headers: Headers = ()

    def reframed(self, length: int | None = None) -> "Head":
        """A copy of this head for an edited, uncompressed body. It has a Content-Length only if one is given."""
        sized = () if length is None else (("content-length", str(length)),)
        return replace(self, headers=without(self.headers, BODY_HEADERS) + sized)


@dataclass(frozen=True, slots=True)
class Data:
    content: bytes


@dataclass(frozen=True, slots=True)
class End:
    """The body ends properly."""

    trailers: Headers = ()


@dataclass(frozen=True, slots=True)
class Cut:
    """The connection closes with the response unfinished."""


@dataclass(frozen=True, slots=True)
class Reset:
    """The connection is reset with the response unfinished."""


@dataclass(frozen=True, slots=True)
class Wait:
    """Nothing is sent for a while, which may be for ever."""

    seconds: float


Ending = End | Cut | Reset
type Step = Head | Data | Ending
type Steps = AsyncIterator[Step]


@dataclass(frozen=True, slots=True)
class Response:
    """A whole response that we make ourselves."""

    status: int
    headers: Headers
    body: bytes

    def steps(self) -> list[Step]:
        return [Head(self.status, self.headers).reframed(len(self.body)), Data(self.body), End()]


def has_body(method: str, status: int) -> bool:
    return method != "HEAD" and status >= 200 and status not in (204, 304)
