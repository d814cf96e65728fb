"""Puts our HTTP parsers in the place of mitmproxy's, which its layers look up by name."""

from functools import lru_cache

from mitmproxy.http import Headers
from mitmproxy.net.http import url
from mitmproxy.net.http.http1 import read
from mitmproxy.proxy.layers import http as mitm

from stormproxy.proxy.mitm import headers, http1, http2

_OURS = {
    (mitm, "Http1Client"): http1.Http1Client,
    (mitm, "Http1Server"): http1.Http1Server,
    (mitm, "Http2Client"): http2.Http2Client,
    (mitm, "Http2Server"): http2.Http2Server,
    (read, "get_header_tokens"): http1.header_tokens,
    # These give the same results as mitmproxy's own, and save a tenth of a request's time.
    (url, "parse"): lru_cache(maxsize=64)(url.parse),
    (url, "parse_authority"): lru_cache(maxsize=64)(url.parse_authority),
    (Headers, "get"): headers.get,
    (Headers, "get_all"): headers.get_all,
    (Headers, "__contains__"): headers.contains,
}
_THEIRS = {place: getattr(*place) for place in _OURS}


def install() -> None:
    for (module, name), ours in _OURS.items():
        setattr(module, name, ours)


def uninstall() -> None:
    for (module, name), theirs in _THEIRS.items():
        setattr(module, name, theirs)
