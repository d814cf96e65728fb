"""A scripted HTTP/1.1 and HTTP/2 server on loopback, which sends exactly what a test tells it to."""

import asyncio
import json
import socket
import ssl
import struct
import threading
from contextlib import suppress
from dataclasses import dataclass, field

import h2.config
import h2.connection
import h2.events
import h2.exceptions
import h11

CUT, RESET = object(), object()


@dataclass
class Reply:
    """`parts` holds bytes to send, seconds to wait, a threading.Event to wait for, and CUT or RESET."""

    parts: list
    status: int = 200
    headers: list = field(default_factory=list)


@dataclass
class Seen:
    method: str
    target: str
    headers: list
    body: bytes
    version: str

    def header(self, name):
        return next((value for key, value in self.headers if key.lower() == name), None)

    @property
    def json(self):
        return json.loads(self.body)


def whole(body, status=200, content_type="application/json", headers=()):
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    sized = [] if status in (204, 304) else [("content-length", str(len(body)))]
    return Reply(
        [body], status, [*([("content-type", content_type)] if content_type else []), *sized, *headers]
    )


def stream(parts, content_type="text/event-stream", headers=()):
    return Reply(list(parts), 200, [("content-type", content_type), *headers])


class Backend:
    """Set `answer` to a Reply, or to a function from a Seen to one."""

    def __init__(self, identity_file):
        self.answer = whole({})
        self.seen = []
        self.connections = 0
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._servers = []
        self._writers = set()
        self.http = self._listen("http", None)
        self.https = self._listen("https", _tls(identity_file, "http/1.1"))
        self.h2 = self._listen("https", _tls(identity_file, "h2", "http/1.1"))

    def stop(self):
        async def close():
            for server in self._servers:
                server.close()
            for writer in self._writers:
                writer.transport.abort()
            tasks = asyncio.all_tasks() - {asyncio.current_task()}
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

        if self._thread.is_alive():
            asyncio.run_coroutine_threadsafe(close(), self._loop).result()
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()

    def _listen(self, scheme, tls):
        starting = asyncio.start_server(self._serve, "127.0.0.1", 0, ssl=tls)
        self._servers.append(asyncio.run_coroutine_threadsafe(starting, self._loop).result())
        return f"{scheme}://127.0.0.1:{self._servers[-1].sockets[0].getsockname()[1]}"

    def _reply_to(self, seen):
        self.seen.append(seen)
        return self.answer(seen) if callable(self.answer) else self.answer

    async def _serve(self, reader, writer):
        self.connections += 1
        self._writers.add(writer)
        tls = writer.get_extra_info("ssl_object")
        serve = self._serve_h2 if tls and tls.selected_alpn_protocol() == "h2" else self._serve_h1
        with suppress(OSError, h11.ProtocolError, h2.exceptions.ProtocolError, asyncio.CancelledError):
            await serve(reader, writer)
        writer.close()

    async def _serve_h1(self, reader, writer):
        connection, request, body = h11.Connection(h11.SERVER), None, bytearray()
        while not isinstance(event := connection.next_event(), h11.ConnectionClosed):
            if event is h11.NEED_DATA:
                connection.receive_data(await reader.read(1 << 18))
            elif isinstance(event, h11.Request):
                request, body = event, bytearray()
            elif isinstance(event, h11.Data):
                body += event.data
            else:
                headers = [
                    (name.decode(), value.decode("latin-1")) for name, value in request.headers.raw_items()
                ]
                seen = Seen(
                    request.method.decode(), request.target.decode(), headers, bytes(body), "HTTP/1.1"
                )
                if not await _send_h1(connection, writer, self._reply_to(seen), seen.method):
                    return
                connection.start_next_cycle()

    async def _serve_h2(self, reader, writer):
        connection = h2.connection.H2Connection(h2.config.H2Configuration(False, "latin-1"))
        connection.initiate_connection()
        requests, tasks = {}, []
        while data := await reader.read(1 << 18):
            for event in connection.receive_data(data):
                if isinstance(event, h2.events.RequestReceived):
                    requests[event.stream_id] = (event.headers, bytearray())
                elif isinstance(event, h2.events.DataReceived):
                    requests[event.stream_id][1].extend(event.data)
                    connection.acknowledge_received_data(event.flow_controlled_length, event.stream_id)
                elif isinstance(event, h2.events.StreamEnded):
                    headers, body = requests.pop(event.stream_id)
                    named = dict(headers)
                    reply = self._reply_to(
                        Seen(named[":method"], named[":path"], headers, bytes(body), "HTTP/2")
                    )
                    tasks.append(asyncio.create_task(_send_h2(connection, writer, event.stream_id, reply)))
            writer.write(connection.data_to_send())


def _tls(identity_file, *protocols):
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(identity_file)
    context.set_alpn_protocols(protocols)
    return context


async def _paced(parts):
    for part in parts:
        if isinstance(part, int | float):
            await asyncio.sleep(part)
        elif isinstance(part, threading.Event):
            while not part.is_set():
                await asyncio.sleep(0.005)
        else:
            yield part


async def _send_h1(connection, writer, reply, method):
    if reply.status:
        writer.write(connection.send(h11.Response(status_code=reply.status, headers=reply.headers)))
    async for part in _paced(reply.parts):
        if part is RESET:
            linger = struct.pack("ii", 1, 0)
            writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)
            writer.transport.abort()
        if part is CUT or part is RESET:
            return False
        if part and method != "HEAD":
            writer.write(connection.send(h11.Data(part)))
            await writer.drain()
    writer.write(connection.send(h11.EndOfMessage()))
    return connection.our_state is h11.DONE and connection.their_state is h11.DONE


async def _send_h2(connection, writer, stream_id, reply):
    with suppress(h2.exceptions.ProtocolError):
        connection.send_headers(stream_id, [(":status", str(reply.status)), *reply.headers])
        writer.write(connection.data_to_send())
        async for part in _paced(reply.parts):
            if part is CUT or part is RESET:
                connection.reset_stream(stream_id, 2)
                break
            while part:
                size = min(
                    connection.local_flow_control_window(stream_id), connection.max_outbound_frame_size
                )
                connection.send_data(stream_id, part[:size])
                writer.write(connection.data_to_send())
                part = part[size:]
                await asyncio.sleep(0 if size else 0.005)
        else:
            connection.end_stream(stream_id)
        writer.write(connection.data_to_send())
