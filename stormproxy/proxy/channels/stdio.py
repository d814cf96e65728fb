"""One MCP server on stdio. Each of the client's requests is an exchange, and every other line passes as it is."""

import secrets
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import unquote_plus

from stormproxy.dialects import stdio
from stormproxy.network.environment import agent_variables, with_credentials
from stormproxy.probe.channel import CLIENT, END_OF_INPUT, EXIT, SERVER
from stormproxy.probe.server_names import as_host
from stormproxy.proxy.channels.base import Channel, ChannelContext, Send
from stormproxy.proxy.exchange import Exchange
from stormproxy.proxy.lanes import Lane
from stormproxy.wire.json_values import Object, dig, parse, serialise, strings_in, text_at
from stormproxy.wire.messages import Data, Ending, Request, Reset, Step

# A server that is started late must still get these, although a recording has answered them.
_SETTING_UP = ("initialize", "notifications/initialized", "logging/setLevel", "resources/subscribe")


class StdioChannel(Channel):
    def __init__(self, context: ChannelContext, lane: Lane, send: Send, parent: Exchange | None) -> None:
        super().__init__(context, lane, send, parent)
        self._name = ""
        self._credentials = f"stdio:{secrets.token_hex(16)}"
        self._is_started = self.is_live
        self._has_input = True
        self._calls: dict[bytes, Exchange] = {}
        """The open exchanges, by their JSON-RPC ids."""
        self._late: dict[bytes, Callable[[Step], None]] = {}
        """Who gets the replies to requests that the server was sent after the client had given up."""
        self._unfinished_lines: dict[Exchange, bytes] = {}
        self._last_work: Exchange | None = None
        self._missed: list[tuple[bytes, bytes | None]] = []
        """Lines of the handshake that the server has not had, each with its id if it is a request."""
        self._queue: deque[tuple[bytes, bytes | None]] = deque()
        self._awaited: bytes | None = None
        """The id of a missed request that the server is answering. The queue waits, and the reply is dropped."""

    def greet(self, hello: Object) -> Object:
        self._name = as_host(text_at(hello, "name"))
        self._context.servers[self._credentials] = self._cause_of
        scheme, _, address = text_at(hello, "proxy").partition("://")
        url = with_credentials(f"{scheme}://{address.rpartition('@')[2]}", self._credentials)
        roots = Path(text_at(hello, "roots") or self._context.agent_roots)
        return {"variables": agent_variables(url, roots, {})}

    def receive(self, tag: bytes, payload: bytes) -> None:
        if tag == CLIENT:
            self._from_client(payload, parse(payload))
        elif tag == SERVER:
            self._from_server(payload, parse(payload))
        elif tag == END_OF_INPUT:
            self._has_input = False
            for exchange in [each for each in self._open if each.is_waiting]:
                self._abandon(exchange)
            self._flush()
        elif tag == EXIT:
            for exchange in [each for each in self._open if self._has_input and each.dialled_at is not None]:
                exchange.backend_failed("the MCP server exited", Reset())
                self._carry_out(exchange)
            self._exit()

    def close(self) -> None:
        self._context.servers.pop(self._credentials, None)
        self._has_input = False
        while self._late:
            self._late.popitem()[1](Reset())
        super().close()

    def _from_client(self, line: bytes, message: Any) -> None:
        method = text_at(message, "method")
        if method and (key := _key(message, "id")):
            exchange = self._calls[key] = self._begin(stdio.request_of(self._name, line), self._send_late)
            exchange.start()
            if method in _SETTING_UP and exchange.dialled_at is None and not exchange.shots:
                self._missed.append((line, key))
            self._carry_out(exchange)
            return
        if method == "notifications/cancelled" and (
            cancelled := self._calls.pop(_key(message, "params", "requestId"), None)
        ):
            self._unfinished_lines.pop(cancelled, None)
            self._abandon(cancelled)
        if isinstance(message, list) and not self.is_live:
            problem = f"a batch of requests to the MCP server {self._name} cannot be replayed"
            self._context.interceptor.report_problem(self._lane.scope, problem)
        elif method in _SETTING_UP and (self._missed or not self._is_started):
            self._missed.append((line, None))
        elif self._is_started:
            self._queue.append((line, None))
            self._flush()

    def _from_server(self, line: bytes, message: Any) -> None:
        key = b"" if dig(message, "method") else _key(message, "id")
        if key == self._awaited:
            self._awaited = None
            self._flush()
        elif receive := self._late.pop(key, None):
            for step in stdio.reply_steps(line):
                receive(step)
        elif (exchange := self._calls.get(key)) and exchange.dialled_at is not None:
            for step in stdio.reply_steps(line):
                exchange.from_backend(step)
            self._carry_out(exchange)
        else:
            self._send(CLIENT, line)

    def _dial(self, exchange: Exchange) -> None:
        self._last_work = self._last_work if exchange.call.handshake else exchange
        self._send_to_server(exchange.forwarded)

    def _send_late(self, request: Request, receive: Callable[[Step], None]) -> None:
        if self._has_input:
            self._late[_key(parse(request.body), "id")] = receive
            self._send_to_server(request)
        else:
            receive(Reset())

    def _send_to_server(self, request: Request) -> None:
        self._is_started = True
        self._queue += [*self._missed, (request.body, None)]
        self._missed = []
        self._flush()

    def _flush(self) -> None:
        while self._queue and self._awaited is None:
            line, self._awaited = self._queue.popleft()
            self._send(SERVER, line)
        if not (self._has_input or self._queue):
            self._send(END_OF_INPUT, b"")

    def _give(self, exchange: Exchange, step: Step) -> None:
        """Only whole lines are sent, because the replies to other calls share the pipe."""
        unfinished = self._unfinished_lines.pop(exchange, b"")
        if isinstance(step, Data):
            *lines, self._unfinished_lines[exchange] = (unfinished + step.content).split(b"\n")
            for line in lines:
                self._send(CLIENT, line)
        elif isinstance(step, Ending):
            self._calls.pop(_key(exchange.call.body, "id"), None)
            if isinstance(step, Reset):
                for other in self._open:
                    other.blame(exchange)
                self._exit()
            elif unfinished:
                self._send(CLIENT, unfinished)

    def _exit(self) -> None:
        self._send(EXIT, b"")
        for exchange in [each for each in self._open if not each.is_over]:
            self._abandon(exchange)

    def _cause_of(self, request: Request) -> Exchange | None:
        """The running call whose arguments the request holds, or else the latest. None before the first call."""
        sent = f"{unquote_plus(request.target)} {request.body.decode(errors='replace')}"

        def likeness(exchange: Exchange) -> int:
            return sum(value in sent for value in strings_in(dig(exchange.call.body, "params", "arguments")))

        running = [
            each
            for each in self._open
            if each.dialled_at is not None and each.upstream_seconds is None and not each.call.handshake
        ]
        return max(running, key=likeness, default=self._last_work)


def _key(message: Any, *path: str) -> bytes:
    value = dig(message, *path)
    return b"" if value is None else serialise(value)
