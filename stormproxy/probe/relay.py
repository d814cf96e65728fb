"""Stands between an MCP client and its server on stdio, and passes each line through the proxy.

The proxy decides everything, including whether the server is started. If the proxy is lost, lines pass directly.
"""

from __future__ import annotations

import json
import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from queue import SimpleQueue

from . import settings
from .channel import CLIENT, END_OF_INPUT, EXIT, SERVER, Channel
from .server_names import name_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import NoReturn

RELAYED = "STORMPROXY_RELAYED"
"""Set for a server that is behind a relay, so that a second relay in its command steps aside."""
_CANNOT_START = 127
_PR_SET_PDEATHSIG = 1
# A child of the server may keep the pipe open after the server has exited.
_SECONDS_TO_DRAIN = 0.5


def main() -> NoReturn:
    """The entry point that the probe puts in place of a server's command."""
    settings.use(os.environ)
    command, given = sys.argv[1:], settings.current()
    assert given is not None
    try:
        hello = {"kind": "stdio", "name": name_of(command, given["folder"]), "roots": given["roots"]}
        channel = Channel(given["proxy"], hello | {"proxy": given["proxy"]})
    except Exception as error:
        settings.report(f"The relay for an MCP server could not reach the proxy ({error}).")
        sys.exit(1) if settings.is_held() else step_aside(command)
    Relay(command, channel).run()


def step_aside(command: list[str]) -> NoReturn:
    """Become the server, so that nothing stands between it and its client."""
    # Python ignores this signal, and the server must not inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    try:
        os.execvpe(command[0], command, settings.without_probe(os.environ))
    except OSError as error:
        _cannot_start(command, error)


class Relay:
    def __init__(self, command: list[str], channel: Channel) -> None:
        self._command = command
        self._channel = channel
        self._server: subprocess.Popen[bytes] | None = None
        # A busy server may leave its input unread, and that must not hold up its replies.
        self._for_server: SimpleQueue[bytes | None] = SimpleQueue()
        self._sending = threading.Lock()
        self._is_direct = False
        self._pending: dict[tuple[bytes, str], bytes] = {}
        """Requests and replies that the proxy has not passed on, by their sender's tag and their id."""

    def run(self) -> NoReturn:
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, self._pass_signal_on)
        is_live = self._channel.greeting["live"]
        if is_live:
            self._start_server()
        _in_thread(self._read_client)
        try:
            self._follow_proxy()
        except OSError as error:
            settings.report(f"The relay for an MCP server lost its connection to the proxy ({error}).")
            # In a replay or a hunt the real tool must not run, whatever happens.
            if is_live and not settings.is_held():
                self._go_direct()
        self._exit()

    def _follow_proxy(self) -> None:
        while True:
            tag, line = self._channel.receive()
            if tag == EXIT or (tag == END_OF_INPUT and self._server is None):
                self._exit(0 if tag == END_OF_INPUT else 1)
            if self._server is None and tag == SERVER:
                self._start_server()
            call = _id_of(line, is_request=tag == SERVER)
            self._pending.pop((CLIENT, call), None)
            self._pending.pop((SERVER, call), None)
            self._deliver(tag, line)

    def _deliver(self, receiver: bytes, line: bytes) -> None:
        if receiver == CLIENT:
            with suppress(OSError):
                sys.stdout.buffer.write(line + b"\n")
                sys.stdout.buffer.flush()
        elif receiver != EXIT:
            self._for_server.put(None if receiver == END_OF_INPUT else line + b"\n")

    def _pass_on(self, sender: bytes, line: bytes = b"") -> None:
        with self._sending:
            if self._is_direct:
                self._deliver(_RECEIVERS[sender], line)
                return
            call = _id_of(line, is_request=sender == CLIENT)
            if call or sender == END_OF_INPUT:
                self._pending[sender, call] = line
            if sender == CLIENT and b"notifications/cancelled" in line:
                self._pending.pop((CLIENT, _cancelled_id(line)), None)
            with suppress(OSError):
                self._channel.send(sender, line)

    def _go_direct(self) -> None:
        with self._sending:
            self._is_direct = True
            for (sender, _), line in self._pending.items():
                self._deliver(_RECEIVERS[sender], line)
        self._watcher.join()

    def _start_server(self) -> None:
        variables = {
            **settings.without_probe(os.environ),
            **self._channel.greeting["variables"],
            RELAYED: "1",
        }
        pipe = subprocess.PIPE
        try:
            self._server = subprocess.Popen(
                self._command, stdin=pipe, stdout=pipe, env=variables, preexec_fn=_parent_death_signal()
            )
        except OSError as error:
            _cannot_start(self._command, error)
        _in_thread(self._write_server)
        self._watcher = _in_thread(self._watch_server)

    def _read_client(self) -> None:
        for line in sys.stdin.buffer:
            self._pass_on(CLIENT, line.removesuffix(b"\n"))
        self._pass_on(END_OF_INPUT)

    def _read_server(self) -> None:
        assert self._server and self._server.stdout
        for line in self._server.stdout:
            self._pass_on(SERVER, line.removesuffix(b"\n"))

    def _write_server(self) -> None:
        assert self._server and self._server.stdin
        with suppress(OSError), self._server.stdin as pipe:
            for line in iter(self._for_server.get, None):
                pipe.write(line)
                pipe.flush()

    def _watch_server(self) -> None:
        assert self._server
        reader = _in_thread(self._read_server)
        self._server.wait()
        reader.join(_SECONDS_TO_DRAIN)
        self._pass_on(EXIT)

    def _pass_signal_on(self, number: int, _: object) -> None:
        if self._server is None:
            os._exit(128 + number)
        self._server.send_signal(number)

    def _exit(self, otherwise: int = 1) -> NoReturn:
        """Exit with the server's own status or, if it has not exited, with `otherwise`."""
        status = self._server.returncode if self._server else None
        if self._server and status is None:
            self._server.kill()
        # The interpreter's usual exit would wait for the thread that is reading standard input.
        os._exit(otherwise if status is None else status if status >= 0 else 128 - status)


_RECEIVERS = {CLIENT: SERVER, SERVER: CLIENT, END_OF_INPUT: END_OF_INPUT, EXIT: EXIT}


def _id_of(line: bytes, *, is_request: bool) -> str:
    """The id of a request, or of a reply. It is empty if the line is anything else."""
    with suppress(ValueError, TypeError, KeyError, RecursionError):
        message = json.loads(line)
        if ("method" in message) == is_request:
            return repr(message["id"])
    return ""


def _cancelled_id(line: bytes) -> str:
    with suppress(ValueError, TypeError, KeyError):
        return repr(json.loads(line)["params"]["requestId"])
    return ""


def _in_thread(work: Callable[[], None]) -> threading.Thread:
    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    return thread


def _parent_death_signal() -> Callable[[], object] | None:
    """Makes the server end with the relay, since a client's SIGKILL cannot be passed on."""
    if sys.platform != "linux":
        return None
    import ctypes

    prctl = ctypes.CDLL(None).prctl
    return lambda: prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))


def _cannot_start(command: list[str], error: OSError) -> NoReturn:
    print(f"stormproxy: cannot run {command[0]}: {error.strerror}.", file=sys.stderr, flush=True)
    os._exit(_CANNOT_START)
