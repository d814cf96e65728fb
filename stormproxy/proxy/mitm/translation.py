"""Converts between mitmproxy's messages and ours."""

from collections.abc import Iterable

from mitmproxy import http
from mitmproxy.net.http.http1 import assemble_response_head

from stormproxy.dialects.api_errors import status_phrase
from stormproxy.wire.messages import Head, Headers, Request, Response


def plain_headers(headers: http.Headers) -> Headers:
    return tuple((name.decode("latin-1"), value.decode("latin-1")) for name, value in headers.fields)


def mitm_headers(headers: Headers) -> http.Headers:
    return http.Headers((_line(name), _line(value)) for name, value in headers)


def _line(text: str) -> bytes:
    # Line breaks are removed, because one in an edited session file would start another header.
    return text.replace("\r", " ").replace("\n", " ").encode("latin-1", errors="replace")


def with_one_length(fields: Iterable[tuple[bytes, bytes]]) -> list[tuple[bytes, bytes]]:
    """Reduce a repeated, listed or zero-padded Content-Length to one value. Values that differ are left alone."""
    fields = list(fields)
    places = [place for place, (name, _) in enumerate(fields) if name.lower() == b"content-length"]
    values = [value.strip() for place in places for value in fields[place][1].split(b",")]
    lengths = {value.lstrip(b"0") or b"0" for value in values}
    if len(lengths) != 1 or not all(value.isdigit() for value in values):
        return fields
    fields[places[0]] = (fields[places[0]][0], lengths.pop())
    return [field for place, field in enumerate(fields) if place not in places[1:]]


def plain_request(request: http.Request, body: bytes, *, partial: bool) -> Request:
    return Request(
        request.method,
        request.scheme,
        request.host,
        request.port,
        request.path,
        plain_headers(request.headers),
        body,
        request.http_version,
        partial,
    )


def mitm_response(head: Head) -> http.Response:
    reason = status_phrase(head.status).encode()
    return http.Response(b"HTTP/1.1", head.status, reason, mitm_headers(head.headers), None, None, 0, None)


def response_bytes(response: Response) -> bytes:
    """The response as HTTP/1.1 bytes, for an answer that is given before any HTTP layer has the request."""
    head = mitm_response(Head(response.status, response.headers).reframed(len(response.body)))
    return bytes(assemble_response_head(head)) + response.body
