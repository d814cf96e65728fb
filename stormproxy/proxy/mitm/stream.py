"""Carries out an exchange's actions, in place of mitmproxy's own HttpStream."""

import asyncio
from collections import deque

from mitmproxy import http
from mitmproxy.net.http.validate import validate_headers
from mitmproxy.proxy import commands, events, layer
from mitmproxy.proxy.context import Context
from mitmproxy.proxy.layers import http as mitm

from stormproxy.network.addresses import Origin
from stormproxy.proxy.exchange import Action, Dial, Exchange
from stormproxy.proxy.mitm.backend import BackendSide
from stormproxy.proxy.mitm.events import (
    BackendReset,
    ChunkedResponse,
    InterimResponse,
    StreamRefused,
    StreamReset,
)
from stormproxy.proxy.mitm.link import NO_ROOM, Link, Refusal, StormproxyPauseHook
from stormproxy.proxy.mitm.translation import mitm_headers, mitm_response, plain_headers, plain_request
from stormproxy.proxy.open_files import OUT_OF_FILES
from stormproxy.proxy.pauses import Pauses
from stormproxy.wire.messages import (
    BODY_LIMIT,
    HEAD_LIMIT,
    Cut,
    Data,
    End,
    Head,
    Reset,
    Response,
    Step,
    Wait,
    has_body,
)

# Beyond this many unread bytes, the sender is made to wait.
HELD_LIMIT = 4 * 1024 * 1024

HEAD_TOO_LARGE = Refusal(431, f"the request's head is larger than {HEAD_LIMIT >> 10} KiB")

type Commands = layer.CommandGenerator[None]


class FaultStream(layer.Layer):
    """One request and its response. The layer never pauses, so that it notices a hang-up during a stall or a dial.

    A command may call straight back into `handle_event`, so actions are queued and popped one by one.
    """

    takes_shortcuts = True
    """This must be off where another layer needs to see each piece of the response."""

    def __init__(self, context: Context, stream_id: int, link: Link, origin: Origin | None) -> None:
        # The base __init__ is skipped: it keeps each stream in the context for ever, and a copy of that is slow.
        self.context = context
        self._id = stream_id
        self._link = link
        self._origin = origin
        self._backend: BackendSide
        self._exchange: Exchange | None = None
        self._outbox: deque[Action] = deque()
        self._begun = self._done = self._responding = self._piped = self._throttled = False
        self._original: tuple[Head, mitm.ResponseHeaders] | None = None
        self._trailers: http.Headers | None = None
        self._reset_code: int | None = None
        self._sent_continue = False
        self._pauses = Pauses()
        self._just_resumed = False

    def handle_event(self, event: events.Event) -> Commands:
        if self._piped:
            yield from self._pipe(event)
        elif not self._done:
            self._just_resumed = isinstance(event, events.HookCompleted)
            yield from self._handle_event(event)
            while self._outbox and not self._done:
                yield from self._carry_out(self._outbox.popleft())
            if self._exchange:
                self._throttle(self._exchange)
                if self._exchange.is_over:
                    # Recording waits until every socket that is ready has been served.
                    asyncio.get_running_loop().call_soon(self._exchange.settle)

    def _handle_event(self, event: events.Event) -> Commands:
        match event:
            case mitm.ResponseData():
                self._from_backend(Data(event.data))
            case mitm.RequestHeaders():
                yield from self._accept(event)
            case mitm.RequestData():
                yield from self._backend.upload(event.data)
                if self._backend.size > BODY_LIMIT:
                    self._begin()
            case mitm.RequestTrailers():
                self._backend.request.trailers = event.trailers
            case mitm.RequestEndOfMessage():
                yield from self._backend.finish_upload()
                self._begin()
            case mitm.RequestProtocolError():
                self._outbox.clear()
                if self._exchange:
                    self._exchange.abandon()
                yield from self._finish()
            case mitm.GetHttpConnectionCompleted(reply=(None, error)) if (
                error == OUT_OF_FILES and self._exchange
            ):
                self._exchange.refuse(OUT_OF_FILES, NO_ROOM.response)
            case mitm.GetHttpConnectionCompleted(reply=(None, str(error))):
                self._backend_failed(error, Reset())
            case mitm.GetHttpConnectionCompleted(reply=(server, _)) if server:
                yield from self._backend.connected(server)
            case InterimResponse():
                self._backend.forget_body()
                yield from self._pass_on_interim(event.response)
            case mitm.ResponseHeaders():
                self._backend.forget_body()
                head = Head(event.response.status_code, plain_headers(event.response.headers))
                self._original = (head, event)
                self._from_backend(head)
            case mitm.ResponseTrailers():
                self._trailers = event.trailers
            case mitm.ResponseEndOfMessage():
                self._backend.answered = True
                self._from_backend(End(plain_headers(self._trailers) if self._trailers else ()))
            case StreamRefused() if self._backend.prepare_retry(event):
                yield self._backend.dial(self)
            case BackendReset():
                self._backend_failed(event.message, Reset())
            case mitm.ResponseProtocolError():
                # A client that heard REFUSED_STREAM after part of a response might repeat a processed request.
                if isinstance(event, StreamReset) and not (
                    self._original and isinstance(event, StreamRefused)
                ):
                    self._reset_code = event.h2_code
                self._backend_failed(event.message, Cut())
            case events.HookCompleted() if self._exchange:
                self._exchange.resume()

    def _accept(self, event: mitm.RequestHeaders) -> Commands:
        request = event.request
        self._backend = BackendSide(self._link, self._id, request)
        self._link.under_way.add(self)
        if refusal := self._refusal_of(request):
            self._begun = True
            self._outbox += refusal.response.steps()
            return
        # Rules need the body before the backend is called, so the client cannot wait for the backend's 100.
        if request.headers.get("expect", "").lower() == "100-continue" and not event.end_stream:
            self._sent_continue = True
            yield from self._send_interim(mitm_response(Head(100)))
        # A gRPC call may wait for replies before it finishes its request.
        if request.headers.get("content-type", "").startswith("application/grpc"):
            self._begin()

    def _pass_on_interim(self, response: http.Response) -> Commands:
        # Under a fault, interim responses are dropped, since one would restart the timeout that is being tested.
        is_untouched = self._exchange is not None and self._exchange.received is self._exchange.given
        if is_untouched and not (response.status_code == 100 and self._sent_continue):
            yield from self._send_interim(response)

    def _send_interim(self, response: http.Response) -> Commands:
        request = self._backend.request
        if request.is_http11 or request.is_http2:
            yield self._to_client(InterimResponse(self._id, response))

    def _refusal_of(self, request: http.Request) -> Refusal | None:
        if (
            sum(len(name) + len(value) for name, value in request.headers.fields) + len(request.data.path)
            > HEAD_LIMIT
        ):
            return HEAD_TOO_LARGE
        try:
            validate_headers(request)
            self._link.route(request, self._origin)
        except ValueError as error:
            return Refusal(400, str(error))
        except Refusal as refusal:
            return refusal
        return None

    def _begin(self) -> None:
        if self._begun:
            return
        self._begun = True
        backend = self._backend
        backend.body = [b"".join(backend.body)]
        answer = self._link.begin(
            plain_request(backend.request, backend.body[0], partial=not backend.uploaded)
        )
        if isinstance(answer, Response):
            self._outbox += answer.steps()
        else:
            self._exchange, self._outbox = answer, answer.outbox
            # A drain does not wait for handshakes, because an MCP client's listening stream never ends.
            if answer.call.handshake:
                self._link.under_way.discard(self)
            answer.interrupt = self._pauses.end
            answer.start()

    def _from_backend(self, step: Step) -> None:
        if self._exchange:
            self._exchange.from_backend(step)

    def _backend_failed(self, error: str, ending: Cut | Reset) -> None:
        """Pass the failure on as a broken connection and not as a 502, since that is what a direct client sees."""
        self._backend.answered = self._backend.uploaded = True
        if self._exchange:
            self._exchange.backend_failed(error, ending)

    def _carry_out(self, action: Action) -> Commands:
        match action:
            case Data():
                if action.content and self._backend.request.method != "HEAD":
                    yield self._to_client(mitm.ResponseData(self._id, action.content))
            case Head():
                self._responding = True
                yield self._to_client(self._response_headers(action))
            case Dial():
                if self._exchange and action.request is not self._exchange.call.request:
                    self._backend.replace_body(action.request)
                yield self._backend.dial(self)
            case Wait():
                hook = StormproxyPauseHook(
                    self._pauses.start(action.seconds, follows_another=self._just_resumed)
                )
                hook.blocking = self  # type: ignore[assignment]
                yield hook
            case End() if self._original and self._original[0].status == 101:
                self._piped = True
                yield self._to_client(mitm.ResponseEndOfMessage(self._id))
            case End():
                yield from self._finish()
                if action.trailers:
                    yield self._to_client(mitm.ResponseTrailers(self._id, mitm_headers(action.trailers)))
                yield self._to_client(mitm.ResponseEndOfMessage(self._id))
            case Cut() | Reset():
                yield from self._finish()
                request = self._backend.request
                # An HTTP/2 socket carries other streams, so it is never reset. HTTP/1.0 takes a close for a clean end.
                if not request.is_http2 and (isinstance(action, Reset) or request.is_http10):
                    self._link.reset(after_data=self._responding)
                elif self._reset_code is not None:
                    yield self._to_client(StreamReset(self._id, "cut", self._reset_code))
                else:
                    yield self._to_client(mitm.ResponseProtocolError(self._id, "cut", mitm.ErrorCode.KILL))

    def _response_headers(self, head: Head) -> mitm.ResponseHeaders:
        request = self._backend.request
        if self._original and head is self._original[0]:
            response, bare = self._original[1].response, self._original[1].end_stream
            if isinstance(self._original[1], ChunkedResponse) and request.is_http11 and self.takes_shortcuts:
                self._original[1].set_shortcut(self._pass_chunks)
            if request.is_http2 or not response.is_http2:
                return mitm.ResponseHeaders(self._id, response, bare)
        response = mitm_response(head)
        if request.is_http10:
            response.headers.pop("transfer-encoding", None)
        elif "content-length" not in response.headers and has_body(request.method, head.status):
            # Without chunks, closing the connection would end the body, and a cut would look like a clean end.
            response.headers.setdefault("transfer-encoding", "chunked")
        return mitm.ResponseHeaders(self._id, response)

    def _pass_chunks(self, contents: list[bytes], data: bytes) -> commands.Command | None:
        """Most of a model's stream goes this way, in less than half the time that the layers would take."""
        if self._exchange and not self._done and self._exchange.note_relayed(contents):
            return commands.SendData(self.context.client, data)
        return None

    def _throttle(self, exchange: Exchange) -> None:
        backend = self._backend
        unread = exchange.held if backend.server else backend.size - BODY_LIMIT
        # On HTTP/2 a pause holds up the other streams too, so it comes as late as it can.
        sender = backend.server or self.context.client
        limit = BODY_LIMIT if sender.alpn == b"h2" else HELD_LIMIT
        full = unread > limit and not self._done and not backend.answered
        if full or self._throttled:
            self._throttled = full
            self._link.set_reading(self.context.client, not full or backend.server is not None)
            if backend.server:
                self._link.set_reading(backend.server, not full)

    def _finish(self) -> Commands:
        self._done = True
        self._link.under_way.discard(self)
        self._pauses.end()
        yield mitm.DropStream(self._id)
        yield from self._backend.cancel()

    def _pipe(self, event: events.Event) -> Commands:
        """After a 101 to a protocol or a host that we do not read, bytes pass as they are."""
        if isinstance(event, mitm.RequestData):
            yield from self._backend.upload(event.data)
        elif isinstance(event, mitm.ResponseData):
            yield self._to_client(event)
        else:
            for peer in filter(None, (self.context.client, self._backend.server)):
                yield commands.CloseConnection(peer)

    def _to_client(self, event: mitm.HttpEvent) -> commands.Command:
        return mitm.SendHttp(event, self.context.client)
