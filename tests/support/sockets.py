"""A WebSocket server on loopback, which plays OpenAI's Realtime and Responses APIs and a tool of its own."""

import itertools
import json
import socket
import ssl
import threading
from contextlib import suppress

from websockets.exceptions import ConnectionClosed
from websockets.sync.server import serve

from tests.support.chat import words

ANSWER = "I have refunded order A-1001 in full."
APOLOGY = "Sorry, the refund failed and I could not complete it."
ARGUMENTS = '{"order_id": "A-1001"}'
USAGE = {"input_tokens": 9, "output_tokens": 12, "total_tokens": 21}


class SocketBackend:
    """`received` has every message. A test may replace `play`, or set `text` for the model to say."""

    def __init__(self, certificate=None):
        self.received, self.requests, self.refunds = [], [], []
        self.text = ANSWER
        self._numbers = itertools.count(1)
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH) if certificate else None
        if tls:
            tls.load_cert_chain(certificate)
        self._server = serve(
            self._handle,
            "127.0.0.1",
            0,
            ssl=tls,
            max_size=None,
            select_subprotocol=lambda _, offered: next(iter(offered), None),
        )
        self.port = self._server.socket.getsockname()[1]
        self.url = f"{'wss' if tls else 'ws'}://127.0.0.1:{self.port}"
        self.http = self.url.replace("ws", "http", 1)
        threading.Thread(target=self._server.serve_forever, daemon=True).start()

    def stop(self):
        with suppress(OSError):
            self._server.socket.shutdown(socket.SHUT_RDWR)
        self._server.shutdown()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()

    def events(self, kind):
        return [event for event in self.received if isinstance(event, dict) and event.get("type") == kind]

    def _handle(self, connection):
        self.requests.append(connection.request)
        with suppress(ConnectionClosed):
            self.play(connection)

    def play(self, connection):
        name = connection.request.path.partition("?")[0].rpartition("/")[2]
        getattr(self, f"_{name}", self._echo)(connection)

    def _echo(self, connection):
        for message in connection:
            self.received.append(message)
            connection.send(message)

    def _shop(self, connection):
        connection.send('{"hello": "shop"}')
        for event in self._events(connection):
            if event["op"] == "refund":
                self.refunds.append(event)
            echoed = {key: event[key] for key in ("op", "request_id") if key in event}
            connection.send(json.dumps({"status": "done", **echoed}))

    def _events(self, connection):
        for message in connection:
            self.received.append(event := json.loads(message))
            yield event

    def _realtime(self, connection):
        def send(kind, **fields):
            connection.send(json.dumps({"type": kind, "event_id": f"event_{next(self._numbers)}", **fields}))

        items, has_tools = [], False
        send("session.created", session={"type": "realtime"})
        for event in self._events(connection):
            if event["type"] == "session.update":
                has_tools = bool(event["session"].get("tools"))
                send("session.updated", session=event["session"])
            elif event["type"] == "conversation.item.create":
                item = {"id": f"item_{next(self._numbers)}", **event["item"]}
                if "output" in item and item["call_id"] not in [each.get("call_id") for each in items]:
                    send(
                        "error",
                        error={
                            "type": "invalid_request_error",
                            "code": "invalid_tool_call_id",
                            "message": "No such call.",
                        },
                    )
                    continue
                items.append(item)
                send("conversation.item.added", item=item)
            elif event["type"] == "response.create" or event.get("audio", "").endswith("="):
                is_spoken = "audio" in event
                if is_spoken:
                    send("input_audio_buffer.speech_stopped")
                items.append(self._respond(send, items, has_tools, "response.done", is_spoken))

    def _responses(self, connection):
        def send(kind, **fields):
            connection.send(json.dumps({"type": kind, "sequence_number": next(self._numbers), **fields}))

        known = {None: []}
        for event in self._events(connection):
            if event.get("previous_response_id") not in known:
                send(
                    "error",
                    status=400,
                    error={"code": "previous_response_not_found", "message": "Not found."},
                )
                continue
            items = known[event.get("previous_response_id")] + event["input"]
            item = self._respond(send, items, bool(event.get("tools")), "response.completed", False)
            known[item["id"].replace("item", "resp")] = [*items, item]

    def _respond(self, send, items, has_tools, last, is_spoken):
        number, result = (
            next(self._numbers),
            next((each["output"] for each in items if "output" in each), None),
        )
        response = {"id": f"resp_{number}", "status": "in_progress", "output": []}
        place = {"response_id": response["id"], "output_index": 0}
        item = {"id": f"item_{number}", "status": "completed"}
        inside = {**place, "item_id": item["id"]}
        send("response.created", response=response)
        if has_tools and result is None:
            item |= {
                "type": "function_call",
                "name": "refund",
                "call_id": f"call_{number}",
                "arguments": ARGUMENTS,
            }
            send("response.output_item.added", item=item | {"arguments": ""}, **place)
            for piece in words(ARGUMENTS):
                send("response.function_call_arguments.delta", delta=piece, **inside)
            call = {key: item[key] for key in ("name", "call_id", "arguments")}
            send("response.function_call_arguments.done", **call, **inside)
        else:
            text = APOLOGY if "rror" in (result or "") else self.text
            part = (
                {"type": "output_audio", "transcript": text}
                if is_spoken
                else {"type": "output_text", "text": text}
            )
            item |= {"type": "message", "role": "assistant", "content": [part]}
            send("response.output_item.added", item=item | {"content": []}, **place)
            for piece in words(text):
                kind = "output_audio_transcript" if is_spoken else "output_text"
                send(f"response.{kind}.delta", delta=piece, content_index=0, **inside)
                if is_spoken:
                    send("response.output_audio.delta", delta="UklGRg==", content_index=0, **inside)
        send("response.output_item.done", item=item, **place)
        send(last, response=response | {"status": "completed", "output": [item], "usage": USAGE})
        return item
