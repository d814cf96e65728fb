"""The probe's connection to the proxy, for calls that are not HTTP.

It opens as a CONNECT on the proxy's own port, so it needs no other address and it arrives on the agent's lane.
After that each message is one line, whose first byte is one of the tags below.
"""

from __future__ import annotations

import binascii
import json
import socket
from urllib.parse import unquote, urlsplit

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# No real host has a name that ends in `.invalid`, so any other proxy refuses the request.
HOST = "probe.stormproxy.invalid"

HELLO = b"H"
"""The first message each way, as JSON."""
CLIENT, SERVER = b"C", b"S"
"""A line from an MCP client or server. From the proxy, a line for it. A function's caller is its client."""
END_OF_INPUT = b"E"
"""The MCP client has closed its pipe. From the proxy: close the server's."""
EXIT = b"X"
"""The MCP server has exited. From the proxy: end the server and the relay, or fail the function's call."""
CLAIM, RELEASE = b"P", b"R"
"""A function is sending from this local port, or is no longer. From the proxy: that is noted."""

_SECONDS_TO_GREET = 10


class Channel:
    def __init__(self, proxy: str, hello: dict[str, Any], timeout: float = _SECONDS_TO_GREET) -> None:
        """Raises OSError unless a stormproxy answers at the URL."""
        url = urlsplit(proxy)
        self.socket = socket.create_connection((url.hostname, url.port or 80), timeout)
        try:
            self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._lines = self.socket.makefile("rb")
            login = f"{unquote(url.username or '')}:{unquote(url.password or '')}".encode()
            credentials = b"proxy-authorization: Basic " + binascii.b2a_base64(login, newline=False) + b"\r\n"
            head = f"CONNECT {HOST}:1 HTTP/1.1\r\n".encode() + credentials * bool(url.username) + b"\r\n"
            self.socket.sendall(head + HELLO + json.dumps(hello).encode() + b"\n")
            self.greeting = self._read_greeting()
        except OSError:
            self.socket.close()
            raise
        self.socket.settimeout(None)

    def send(self, tag: bytes, payload: bytes = b"") -> None:
        self.socket.sendall(tag + payload + b"\n")

    def receive(self) -> tuple[bytes, bytes]:
        """The next tag and payload. Raises OSError once the connection has closed."""
        line = self._lines.readline()
        if not line.endswith(b"\n"):
            raise ConnectionError("the connection closed")
        return line[:1], line[1:-1]

    def close(self) -> None:
        self._lines.close()
        self.socket.close()

    def _read_greeting(self) -> dict[str, Any]:
        status = self._lines.readline(200).decode("latin-1").strip()
        if " 407 " in status:
            raise ConnectionError("it asks for credentials")
        if " 200 " in status and not self._lines.readline(200).strip():
            tag, payload = self.receive()
            if tag == HELLO:
                return dict(json.loads(payload))
        raise ConnectionError("what answers there is not stormproxy")
