"""The recorder's side of the connection to the proxy. It runs in a fork of the proxy, and ends after the proxy does."""

import gc
import itertools
import os
import pickle
import queue
import signal
import socket
import struct
import threading
import time
from contextlib import suppress
from typing import Any, NoReturn

from stormproxy.core.errors import UserError, reason
from stormproxy.proxy.recorder.jobs import Jobs

# While there is a backlog, replies go together, because each write wakes the proxy.
_SECONDS_BETWEEN_REPLIES = 0.02

LENGTH = struct.Struct("!I")
"""Each reply begins with its length, so that the proxy can wait for all of it without blocking."""


def serve(jobs: Jobs, connection: socket.socket) -> NoReturn:
    try:
        _leave_the_proxy([connection.fileno(), *([jobs.recorder.fileno()] if jobs.recorder else [])])
        waiting: queue.SimpleQueue[Any] = queue.SimpleQueue()
        threading.Thread(target=_receive, args=(connection, waiting), daemon=True).start()
        replies, sent_at = bytearray(), 0.0
        while (job := waiting.get()) is not None:
            reply = pickle.dumps(_carry_out(jobs, *job))
            replies += LENGTH.pack(len(reply)) + reply
            del job, reply
            if waiting.empty() or time.monotonic() - sent_at > _SECONDS_BETWEEN_REPLIES:
                # If the proxy has been killed, the jobs that it left are still written.
                with suppress(OSError):
                    connection.sendall(replies)
                replies, sent_at = bytearray(), time.monotonic()
    finally:
        os._exit(0)


def _carry_out(jobs: Jobs, name: str, arguments: tuple[Any, ...], secrets: dict[str, str]) -> tuple[Any, ...]:
    jobs.redactor.known_secrets.merge(secrets, overrules=False)
    result = failure = None
    try:
        result = getattr(jobs, name)(*arguments)
    except UserError as error:
        failure = str(error)
    except OSError as error:
        failure = reason(error)
    except Exception as error:
        failure = f"stormproxy failed to record an exchange: {error!r}"
    notices = jobs.notices.copy()
    jobs.notices.clear()
    return result, failure, notices, jobs.redactor.known_secrets.take_changes()


def _receive(connection: socket.socket, waiting: queue.SimpleQueue[Any]) -> None:
    """Jobs are read as they come, even during a long one, so that none is lost with the proxy's memory."""
    try:
        with (
            suppress(EOFError, OSError, pickle.UnpicklingError),
            connection.makefile("rb", 1 << 16) as stream,
        ):
            while True:
                waiting.put(pickle.load(stream))
    finally:
        waiting.put(None)


def _leave_the_proxy(kept_files: list[int]) -> None:
    # A signal to the whole process group must not end the recorder before the proxy has sent its last exchanges.
    signal.set_wakeup_fd(-1)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT):
        signal.signal(number, signal.SIG_IGN)
    # The proxy's objects are never collected here, or one might close a descriptor that has been used again.
    gc.freeze()
    gc.enable()
    # While we held a copy of one of the proxy's sockets, closing it there would not reach its peer.
    for low, high in itertools.pairwise([2, *sorted(kept_files), os.sysconf("SC_OPEN_MAX")]):
        os.closerange(low + 1, high)
    null = os.open(os.devnull, os.O_RDWR)
    for standard in (0, 1, 2):
        os.dup2(null, standard)
    # Under this policy a job does not take the processor from the proxy at the moment when it arrives.
    with suppress(AttributeError, OSError):
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
