"""Keeps the latest snapshot of a source. It works in a thread, so that the server answers during a long read."""

import threading
import time
from typing import NamedTuple

from stormproxy.core.errors import UserError, reason
from stormproxy.viewer.overview import overview_of
from stormproxy.viewer.snapshot import Snapshot
from stormproxy.viewer.sources import Source
from stormproxy.wire.json_values import serialise

_SECONDS_BETWEEN_LOOKS = 0.4
# While it follows traffic or trials, it rests this many times as long as it works, to leave them the processor.
_REST = 3
_SECONDS_OF_INTEREST = 10


class Latest(NamedTuple):
    version: int
    snapshot: Snapshot
    overview: bytes


class Follower:
    def __init__(self, source: Source) -> None:
        """The first look is taken at once, so that a path that cannot be read is an error of the command."""
        self.problem = ""
        """Why the snapshot may be out of date."""
        self._source = source
        self._wanted, self._wanted_at = threading.Event(), time.monotonic()
        self._version = time.time_ns() // 1_000_000
        first = source.refresh()
        assert first is not None
        self._keep(first)
        threading.Thread(target=self._follow, daemon=True).start()

    def latest(self) -> Latest:
        self._wanted_at = time.monotonic()
        self._wanted.set()
        return self._latest

    def _keep(self, snapshot: Snapshot) -> None:
        self._version += 1
        self._latest = Latest(
            self._version, snapshot, serialise(overview_of(snapshot) | {"version": self._version})
        )

    def _follow(self) -> None:
        worked = 0.0
        while True:
            progress = self._latest.snapshot.progress
            if not (progress and progress.state == "reading" and not self.problem):
                time.sleep(max(_SECONDS_BETWEEN_LOOKS, _REST * worked))
                # With no page open there is nothing to do.
                self._wanted.clear()
                if time.monotonic() - self._wanted_at > _SECONDS_OF_INTEREST:
                    self._wanted.wait()
            began = time.monotonic()
            try:
                if snapshot := self._source.refresh():
                    self._keep(snapshot)
                    self.problem = ""
            except UserError as error:
                self.problem = str(error)
            except OSError as error:
                self.problem = f"{error.filename}: {reason(error)}."
            except Exception as error:
                self.problem = f"stormproxy failed to read it: {error!r}"
            worked = time.monotonic() - began
