"""A running proxy. Its newest exchanges are copied to a folder, which is then read as any recording is."""

from dataclasses import replace
from pathlib import Path

from stormproxy.core.errors import UserError
from stormproxy.history.grouping import GroupBy
from stormproxy.suites.suite import Suite
from stormproxy.viewer.histories import Histories
from stormproxy.viewer.proxy import Proxy
from stormproxy.viewer.snapshot import Snapshot, no_results
from stormproxy.viewer.sources.recordings import Recording

_LINES_IN_A_FILE = 1000
_BYTES_IN_A_FILE = 16 * 1024 * 1024
# Forgetting a file means reading the others again, so several go at once.
_MOST_FILES, _FILES_KEPT = 8, 4
_FORGOTTEN = "Earlier traffic and its findings are no longer shown. `stormproxy audit` judges whole sessions."


class LiveTraffic:
    def __init__(self, proxy: Proxy, folder: Path, suite: Suite, group_by: GroupBy) -> None:
        self._proxy, self._folder, self._suite, self._group_by = proxy, folder, suite, group_by
        self._recording: Recording | None = None
        self._files: list[Path] = []
        self._count = self._lines = 0
        self._cursor, self._header = "", b""
        self._has_shown = False

    def refresh(self) -> Snapshot | None:
        try:
            self._copy()
        except UserError:
            # The page learns from the proxy's status that it is gone or is not recording, and keeps what it has.
            if self._has_shown:
                return None
        snapshot = self._recording.refresh() if self._recording else None
        if not (snapshot or self._has_shown):
            snapshot = Snapshot("live", "", no_results(), Histories(no_results()))
        self._has_shown = True
        if snapshot is None:
            return None
        gaps = (*snapshot.results.untested, *[_FORGOTTEN] * (self._count > len(self._files)))
        results = snapshot.results.model_copy(update={"untested": gaps})
        return replace(snapshot, kind="live", name=self._proxy.address, results=results)

    def _copy(self) -> None:
        content, self._cursor, follows_on = self._proxy.lines_after(self._cursor)
        header, _, lines = content.partition(b"\n")
        # After a gap, a conversation could lack the very write that it speaks of, so all before the gap goes.
        if not follows_on:
            self._forget(len(self._files))
        elif len(self._files) > _MOST_FILES:
            self._forget(len(self._files) - _FILES_KEPT)
        is_full = self._lines >= _LINES_IN_A_FILE or any(
            each.stat().st_size >= _BYTES_IN_A_FILE for each in self._files[-1:]
        )
        if not self._files or header != self._header or is_full:
            self._count, self._lines, self._header = self._count + 1, 0, header
            self._files.append(self._folder / f"{self._count:09}.jsonl")
            self._files[-1].write_bytes(header + b"\n")
        with self._files[-1].open("ab") as file:
            file.write(lines)
        self._lines += lines.count(b"\n")
        self._recording = self._recording or Recording(
            self._folder, self._suite, self._group_by, is_live=True
        )

    def _forget(self, count: int) -> None:
        for path in self._files[:count]:
            path.unlink()
        del self._files[:count]
