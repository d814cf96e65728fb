"""Puts our HTTP parsers in the place of mitmproxy's, which its layers look up by name."""

from mitmproxy.net.http.http1 import read
from mitmproxy.proxy.layers import http as mitm

from stormproxy.proxy.mitm import http1, http2

_OURS = {
    (mitm, "Http1Client"): http1.Http1Client,
    (mitm, "Http1Server"): http1.Http1Server,
    (mitm, "Http2Client"): http2.Http2Client,
    (mitm, "Http2Server"): http2.Http2Server,
    (read, "get_header_tokens"): http1.header_tokens,
}
_THEIRS = {place: getattr(*place) for place in _OURS}


def install() -> None:
    for (module, name), ours in _OURS.items():
        setattr(module, name, ours)


def uninstall() -> None:
    for (module, name), theirs in _THEIRS.items():
        setattr(module, name, theirs)
