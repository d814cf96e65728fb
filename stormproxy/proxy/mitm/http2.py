"""mitmproxy's HTTP/2 parsers, with graceful shutdown, refused streams and interim responses."""

from weakref import WeakSet

import h2.events
from h2.errors import ErrorCodes
from hyperframe.frame import Frame, GoAwayFrame
from mitmproxy import connection, http
from mitmproxy.proxy import commands, events, layer
from mitmproxy.proxy.context import Context
from mitmproxy.proxy.layers import http as mitm
from mitmproxy.proxy.layers.http._http2 import StreamState, normalize_h1_headers, parse_h2_response_headers

from stormproxy.proxy.mitm.events import InterimResponse, StreamRefused, StreamReset
from stormproxy.proxy.mitm.translation import mitm_response, plain_headers, with_one_length
from stormproxy.wire.messages import Head

type Commands = layer.CommandGenerator[None]

# A client with more streams than this waits for one to end, so it is above what backends commonly allow.
_MOST_STREAMS = 1000

draining: WeakSet[connection.Connection] = WeakSet()
"""Connections to backends that finish the streams they have, and take no new one."""


class _GoAway(h2.events.Event):
    def __init__(self, frame: GoAwayFrame) -> None:
        self.last_stream_id = frame.last_stream_id
        self.error_code = frame.error_code


def _receive_goaway(frame: GoAwayFrame) -> tuple[list[Frame], list[h2.events.Event]]:
    """Replaces h2's own handler, which closes the connection and rejects every later frame."""
    return [], [_GoAway(frame)]


def _name_of(code: int) -> str:
    return ErrorCodes(code).name if code in ErrorCodes else str(code)


def _lowered(trailers: http.Headers) -> http.Headers:
    """Put the trailers' names in lower case, as HTTP/2 requires. They may have come over HTTP/1.1."""
    return http.Headers(normalize_h1_headers(list(trailers.fields), False))


class Http2Server(mitm.Http2Server):
    """The HTTP/2 parser for a connection from a client."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.h2_conn._frame_dispatch_table[GoAwayFrame] = _receive_goaway
        self.h2_conn.local_settings.max_concurrent_streams = _MOST_STREAMS
        self.h2_conn.local_settings.acknowledge()

    def _handle_event(self, event: events.Event) -> Commands:
        if isinstance(event, StreamReset):
            if not self.is_closed(event.stream_id):
                self.h2_conn.reset_stream(event.stream_id, event.h2_code)
                yield commands.SendData(self.conn, self.h2_conn.data_to_send())
            return
        if isinstance(event, InterimResponse):
            event = mitm.ResponseHeaders(event.stream_id, event.response)
        elif isinstance(event, mitm.ResponseTrailers):
            event.trailers = _lowered(event.trailers)
        yield from super()._handle_event(event)

    def handle_h2_event(self, event: h2.events.Event) -> layer.CommandGenerator[bool]:
        if isinstance(event, _GoAway):
            # A client may say that it is leaving, and still wait for the replies that it is owed.
            if event.error_code == ErrorCodes.NO_ERROR and self.h2_conn.open_inbound_streams:
                return False
            yield commands.SendData(self.conn, self.h2_conn.data_to_send())
            yield from self.close_connection(f"the client sent GOAWAY ({_name_of(event.error_code)})")
            return True
        if isinstance(event, h2.events.RequestReceived):
            event.headers = with_one_length(event.headers)
        elif isinstance(event, h2.events.StreamReset):
            # mitmproxy has already forgotten a stream whose reset arrived together with its request.
            self.streams.setdefault(event.stream_id, StreamState.HEADERS_RECEIVED)
        return (yield from super().handle_h2_event(event))


class Http2Client(mitm.Http2Client):
    """The HTTP/2 parser for a backend. `streams` holds those whose response has not ended, by the backend's ids."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.h2_conn._frame_dispatch_table[GoAwayFrame] = _receive_goaway
        self._unsent: list[int] = []
        """Requests that were still waiting for their turn when the connection began to drain."""
        self._is_retiring = False
        """The backend is closing this connection in good order, after taking at least one request on it."""

    def _handle_event(self, event: events.Event) -> Commands:
        if isinstance(event, mitm.RequestTrailers):
            event.trailers = _lowered(event.trailers)
        elif isinstance(event, mitm.RequestProtocolError):
            # mitmproxy would send a cancelled request that is still queued, and only then cancel it.
            if event.stream_id not in self.our_stream_id:
                self.stream_queue.pop(event.stream_id, None)
                return
            self.streams.pop(self.our_stream_id[event.stream_id], None)
        if isinstance(event, mitm.RequestHeaders) and self.conn in draining:
            self._unsent.append(event.stream_id)
        else:
            yield from super()._handle_event(event)
        while self._unsent:
            message = "the backend's connection closed before the request was sent"
            yield mitm.ReceiveHttp(StreamRefused(self._unsent.pop(0), message, is_routine=self._is_retiring))
        if not self.streams and self.conn in draining and self.conn.connected:
            yield from self.close_connection("the backend sent GOAWAY")

    def handle_h2_event(self, event: h2.events.Event) -> layer.CommandGenerator[bool]:
        match event:
            case _GoAway():
                return (yield from self._go_away(event))
            case (
                h2.events.ResponseReceived()
                | h2.events.InformationalResponseReceived()
                | h2.events.TrailersReceived()
            ) if event.stream_id not in self.streams:
                return False
            case h2.events.ResponseReceived():
                event.headers = with_one_length(event.headers)
            case h2.events.InformationalResponseReceived():
                try:
                    status, headers = parse_h2_response_headers(event.headers)
                except ValueError:
                    return False
                response = mitm_response(Head(status, plain_headers(headers)))
                yield mitm.ReceiveHttp(InterimResponse(event.stream_id, response))
                return False
            case h2.events.StreamEnded():
                # A backend that answers early then resets the stream to stop the upload. That is no failure.
                if self.streams.pop(event.stream_id, None):
                    yield mitm.ReceiveHttp(mitm.ResponseEndOfMessage(event.stream_id))
                return False
            case h2.events.StreamReset() if event.stream_id in self.streams:
                message = f"the backend reset the stream ({_name_of(event.error_code)})"
                if event.error_code == ErrorCodes.REFUSED_STREAM:
                    yield self._refusal(event.stream_id, message)
                else:
                    del self.streams[event.stream_id]
                    yield mitm.ReceiveHttp(StreamReset(event.stream_id, message, event.error_code))
                return False
        return (yield from super().handle_h2_event(event))

    def close_connection(self, msg: str) -> Commands:
        self._drain()
        yield from super().close_connection(msg)

    def _go_away(self, event: _GoAway) -> layer.CommandGenerator[bool]:
        self._drain()
        is_graceful = event.error_code == ErrorCodes.NO_ERROR
        self._is_retiring = (
            is_graceful and min(event.last_stream_id, self.h2_conn.highest_outbound_stream_id) > 0
        )
        message = f"the backend sent GOAWAY ({_name_of(event.error_code)})"
        for stream_id in list(self.streams):
            if stream_id > event.last_stream_id and stream_id in self.streams:
                # The backend ignores this stream, so its window would never open for the rest of an upload.
                self.h2_conn.stream_buffers.pop(stream_id, None)
                yield self._refusal(stream_id, message)
        if not is_graceful:
            yield from self.close_connection(message)
        return not is_graceful

    def _refusal(self, stream_id: int, message: str) -> commands.Command:
        # If the request comes back to this connection, it needs a new id.
        del self.streams[stream_id], self.our_stream_id[self.their_stream_id[stream_id]]
        return mitm.ReceiveHttp(StreamRefused(stream_id, message, is_routine=self._is_retiring))

    def _drain(self) -> None:
        draining.add(self.conn)
        self._unsent += self.stream_queue
        self.stream_queue.clear()
