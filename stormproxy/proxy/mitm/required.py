"""The names outside mitmproxy's public API that we rely on. Any release of it may drop one."""

import importlib
from importlib.metadata import version

from stormproxy.core.errors import UserError

_HTTP = "mitmproxy.proxy.layers.http"
# Each module's names. `Class.member` may also be an attribute of the class's instances.
REQUIRED = {
    "h11._readers": """
        ChunkedReader._bytes_in_chunk ChunkedReader._bytes_to_discard ChunkedReader._reading_trailer""",
    "h11._receivebuffer": "ReceiveBuffer._data ReceiveBuffer.maybe_extract_at_most ReceiveBuffer.maybe_extract_lines",
    "h2.connection": "H2Connection._frame_dispatch_table",
    "mitmproxy.http": "MessageData.__post_init__",
    "mitmproxy.net.http.http1": "assemble_response_head read_response_head",
    "mitmproxy.net.http.http1.read": "get_header_tokens",
    "mitmproxy.net.http.url": "parse parse_authority",
    "mitmproxy.net.http.validate": "validate_headers",
    "mitmproxy.net.tls": "starts_like_tls_record",
    "mitmproxy.proxy.commands": """
        CloseConnection Command.blocking ConnectionCommand Log OpenConnection RequestWakeup SendData StartHook""",
    "mitmproxy.proxy.context": "Context.fork Context.layers",
    "mitmproxy.proxy.events": """
        CommandCompleted ConnectionClosed ConnectionEvent DataReceived Event HookCompleted
        OpenConnectionCompleted Start Wakeup""",
    "mitmproxy.proxy.layer": "CommandGenerator Layer._handle_event Layer.handle_event",
    "mitmproxy.proxy.layers": "ClientTLSLayer ServerTLSLayer TCPLayer",
    _HTTP: """
        DropStream ErrorCode.CANCEL ErrorCode.KILL GetHttpConnection.connection_spec_matches
        GetHttpConnectionCompleted HTTPMode HttpErrorHook HttpEvent HttpResponseHook HttpStream.flow
        ReceiveHttp SendHttp
        RequestData RequestEndOfMessage RequestHeaders RequestProtocolError RequestTrailers
        ResponseData ResponseEndOfMessage ResponseHeaders ResponseProtocolError ResponseTrailers
        HttpLayer.connections HttpLayer.event_to_child HttpLayer.get_connection HttpLayer.make_stream
        HttpLayer.streams HttpLayer.waiting_for_establishment
        Http1Connection.body_reader Http1Connection.buf Http1Connection.mark_done Http1Connection.read_body
        Http1Connection.request Http1Connection.response Http1Connection.stream_id
        Http1Client.read_headers Http1Client.send Http1Server.read_headers Http1Server.send
        Http2Client.close_connection Http2Client.h2_conn Http2Client.handle_h2_event Http2Client.our_stream_id
        Http2Client.stream_queue Http2Client.streams Http2Client.their_stream_id
        Http2Server.close_connection Http2Server.h2_conn Http2Server.handle_h2_event Http2Server.is_closed
        Http2Server.streams""",
    f"{_HTTP}._http1": "Http1Connection",
    f"{_HTTP}._http2": "StreamState.HEADERS_RECEIVED normalize_h1_headers parse_h2_response_headers",
    f"{_HTTP}._http_h2": "BufferedH2Connection.stream_buffers",
    f"{_HTTP}._upstream_proxy": "HttpUpstreamProxy.make",
    "mitmproxy.proxy.layers.tls": "HTTP_ALPNS parse_client_hello",
    "mitmproxy.proxy.mode_specs": "ProxyMode.parse",
    "mitmproxy.proxy.server": "ConnectionHandler.client ConnectionHandler.transports",
    "mitmproxy.proxy.server_hooks": "ServerConnectionHookData",
    "mitmproxy.proxy.tunnel": "LayerStack TunnelLayer.tunnel_connection",
}


def check_mitmproxy() -> None:
    """Fail at start-up if a name is missing. Otherwise it would show only later, as a failure of some request."""
    missing = []
    for module_name, names in REQUIRED.items():
        try:
            module = importlib.import_module(module_name)
        except ImportError as error:
            raise unsupported(f"{module_name} ({error})") from None
        for name in names.split():
            owner, _, member = name.partition(".")
            if not hasattr(module, owner) or (member and not _has_member(getattr(module, owner), member)):
                missing.append(f"{module_name}.{name}")
    if missing:
        raise unsupported(", ".join(missing))


def unsupported(missing: str) -> UserError:
    return UserError(
        f"stormproxy cannot work with the installed mitmproxy {version('mitmproxy')}, because it needs {missing}. "
        "Install a release that it supports: pip install --force-reinstall 'mitmproxy==12.3.*'"
    )


def _has_member(owner: type, member: str) -> bool:
    """Whether the class or its instances have the member, which may only be annotated or set in `__init__`."""
    for base in owner.__mro__:
        code = getattr(base.__dict__.get("__init__"), "__code__", None)
        if member in getattr(base, "__annotations__", ()) or (code and member in code.co_names):
            return True
    return hasattr(owner, member)
