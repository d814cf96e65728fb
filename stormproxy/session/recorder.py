"""A running proxy's session: one file after another, within a budget."""

import errno
import fcntl
import re
import time
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from stormproxy.core.errors import UserError, reason
from stormproxy.redaction.redactor import Redactor
from stormproxy.session.handshakes import Handshakes
from stormproxy.session.records import ExchangeRecord, Message, Record, SessionHeader
from stormproxy.session.writer import SessionWriter, line_of

_FILES_PER_BUDGET = 10
_MOST_CARRIED_BYTES = 4_000_000
_LEAD_IN_SECONDS = 60
_NAMED_BY_US = re.compile(r"\d{8}-\d{6}(?:-\d+)?")


class Excerpt(NamedTuple):
    """The end of a file. It is a session in itself, after the file's header and `opening`."""

    path: Path
    opening: bytes = b""
    start: int = 0


class Recorder:
    """In a folder, the budget also covers earlier runs' files. With a named file, it covers only this run's."""

    def __init__(
        self,
        target: Path,
        header: Callable[[], SessionHeader],
        redactor: Redactor,
        *,
        is_folder: bool = False,
        is_resumed: bool = False,
        budget: int | None = None,
        notify: Callable[[str, Path], None] = lambda *_: None,
        warn: Callable[[str], None] = lambda _: None,
        open_streams: Callable[[], Iterable[tuple[ExchangeRecord, float]]] = tuple,
    ) -> None:
        """`open_streams` gives the MCP streams that are under way, each with the origin of its `at`."""
        self._folder, self._stem = (target, "") if is_folder else (target.parent, f"{target.stem}-")
        self._header = header
        self._redactor = redactor
        self._budget = budget
        self._notify = notify
        self._warn = warn
        self._open_streams = open_streams
        # At least half of each file is left for new traffic.
        room = budget // _FILES_PER_BUDGET // 2 if budget else _MOST_CARRIED_BYTES
        self._handshakes = Handshakes(min(room, _MOST_CARRIED_BYTES))
        self._keeps_bodies = header().bodies is not False
        self._older = _sizes(target) if is_folder and budget else {}
        self._older_size = sum(self._older.values())
        self._writer = self._next() if is_folder or is_resumed else SessionWriter(target, header(), redactor)
        self._started = time.monotonic()
        self._is_blank = True
        self._sizes: deque[tuple[float, int]] = deque(maxlen=_LEAD_IN_SECONDS + 1)
        """The current file's size at moments that are at least a second apart."""

    @property
    def path(self) -> Path:
        return self._writer.path

    def write(self, record: Record, origin: float) -> None:
        """Raises OSError, and leaves the file whole, if the record is lost.

        `origin` is the monotonic time from which an exchange's `at` counts.
        """
        if isinstance(record, ExchangeRecord) and not self._keeps_bodies:
            record = without_bodies(record)
        line = self._line(record, origin)
        if self._budget and self._is_full(len(line), self._budget):
            # If a new file cannot be made, the record goes into the current one.
            with suppress(UserError):
                self.rotate()
                line = self._line(record, origin)
        if isinstance(record, ExchangeRecord) and self._keeps_bodies:
            self._handshakes.note(record, origin)
        if not self._sizes or time.monotonic() - self._sizes[-1][0] >= 1:
            self._sizes.append((time.monotonic(), self._writer.size))
        self._append(line)
        self._is_blank = False

    def rotate(self) -> None:
        new, started = self._next(), time.monotonic()
        # A stream is recorded only when it ends, so the file that is closing lacks the open ones too.
        streams = self._open_streams() if self._keeps_bodies else ()
        self._carry(
            [(copy, origin) for each, origin in streams if (copy := self._handshakes.note(each, origin))]
        )
        old, self._writer, self._started, self._is_blank = self._writer, new, started, True
        old.close()
        self._older[old.path] = old.size
        self._older_size += old.size
        self._sizes.clear()
        self._notify("started", self.path)
        self._carry(self._handshakes.all())
        if self._handshakes.has_dropped:
            self._warn(
                "some MCP handshakes are too large or too many to copy into each session file, "
                "so a later file may not replay alone. A larger --disk-budget leaves more room for them."
            )

    def mark(self) -> Excerpt:
        """The mark lies up to a minute back, so that the conversations that are under way are whole."""
        earliest = time.monotonic() - _LEAD_IN_SECONDS
        start = next((size for moment, size in self._sizes if moment >= earliest), self._writer.size)
        handshakes = b"".join(self._line(*each) for each in self._handshakes.all())
        return Excerpt(self.path, handshakes, start)

    def fileno(self) -> int:
        return self._writer.fileno()

    def close(self) -> None:
        self._writer.close()

    def _next(self) -> SessionWriter:
        stem = self._stem + time.strftime("%Y%m%d-%H%M%S")
        return SessionWriter.in_folder(self._folder, self._header(), self._redactor, stem)

    def _line(self, record: Record, origin: float) -> bytes:
        if isinstance(record, ExchangeRecord) and record.trial is None:
            record = record.model_copy(update={"at": round(origin + record.at - self._started, 4)})
        return line_of(record, self._redactor)

    def _carry(self, handshakes: Iterable[tuple[ExchangeRecord, float]]) -> None:
        try:
            for record, origin in handshakes:
                self._append(self._line(record, origin))
        except OSError as error:
            self._warn(f"cannot copy the MCP handshakes to {self.path}: {reason(error)}")

    def _is_full(self, size: int, budget: int) -> bool:
        """Whether a line of this size belongs in a new file."""
        return (
            size <= budget // 2
            and self._writer.size + size > budget // _FILES_PER_BUDGET
            and not self._is_blank
        )

    def _append(self, line: bytes) -> None:
        if self._budget:
            self._make_room(len(line), self._budget)
        self._writer.append(line)

    def _make_room(self, size: int, budget: int) -> None:
        if size > budget // 2:
            raise OSError(errno.EFBIG, "an exchange is larger than half of --disk-budget")
        while self._older_size + self._writer.size + size > budget:
            if not self._older:
                raise OSError(errno.EFBIG, "--disk-budget is used up")
            oldest = next(iter(self._older))
            self._older_size -= self._older.pop(oldest)
            # Another proxy that shares the folder holds a lock on the file that it is writing.
            with suppress(OSError), oldest.open("rb") as file:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                oldest.unlink()
                self._notify("deleted", oldest)


def _sizes(folder: Path) -> dict[Path, int]:
    """The size of each session file that we named in the folder, from the oldest to the newest."""
    found = []
    for path in (each for each in folder.glob("*.jsonl") if _NAMED_BY_US.fullmatch(each.stem)):
        with suppress(OSError):
            status = path.stat()
            found.append((status.st_mtime_ns, path, status.st_size))
    return {path: size for _, path, size in sorted(found)}


def without_bodies(record: ExchangeRecord) -> ExchangeRecord:
    def bare[T: Message](message: T | None) -> T | None:
        fields: dict[str, object] = {"body": None, "body_base64": None, "omitted": "bodies were not recorded"}
        if message and message.messages:
            fields["messages"] = ()
        if reply := getattr(message, "reply", None):
            calls = tuple(call.model_copy(update={"arguments": ""}) for call in reply.tool_calls)
            fields["reply"] = reply.model_copy(update={"text": "", "tool_calls": calls, "error": None})
        return message and message.model_copy(update=fields)

    messages = {
        name: bare(getattr(record, name)) for name in ("request", "forwarded", "response", "upstream")
    }
    results = tuple(result.model_copy(update={"text": ""}) for result in record.tool_results or ())
    # The message of a replay miss is replaced, because it quotes the request's body.
    error = "stormproxy replay miss" if record.source == "proxy" else record.proxy_error
    return record.model_copy(update=messages | {"tool_results": results or None, "proxy_error": error})
