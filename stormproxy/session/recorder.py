"""A running proxy's session: one file after another, within a budget."""

import errno
import fcntl
import re
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from stormproxy.core.errors import UserError
from stormproxy.redaction.redactor import Redactor
from stormproxy.session.records import ExchangeRecord, Message, Record, SessionHeader
from stormproxy.session.writer import SessionWriter, line_of

_FILES_PER_BUDGET = 10
_NAMED_BY_US = re.compile(r"\d{8}-\d{6}(?:-\d+)?")


class Recorder:
    """In a folder, the budget also covers earlier runs' files. With a named file, it covers only this run's."""

    def __init__(
        self,
        target: Path,
        header: Callable[[], SessionHeader],
        redactor: Redactor,
        *,
        is_folder: bool = False,
        budget: int | None = None,
        notify: Callable[[str, Path], None] = lambda *_: None,
    ) -> None:
        self._folder, self._stem = (target, "") if is_folder else (target.parent, f"{target.stem}-")
        self._header = header
        self._redactor = redactor
        self._budget = budget
        self._notify = notify
        self._keeps_bodies = header().bodies is not False
        self._older = _sizes(target) if is_folder and budget else {}
        self._older_size = sum(self._older.values())
        self._writer = self._next() if is_folder else SessionWriter(target, header(), redactor)
        self._is_blank = True

    @property
    def path(self) -> Path:
        return self._writer.path

    def write(self, record: Record) -> None:
        """Raises OSError, and leaves the file whole, if the record is lost."""
        if isinstance(record, ExchangeRecord) and not self._keeps_bodies:
            record = without_bodies(record)
        line = line_of(record, self._redactor)
        if self._budget:
            self._make_room(len(line), self._budget)
        self._writer.append(line)
        self._is_blank = False

    def rotate(self) -> None:
        old, self._writer, self._is_blank = self._writer, self._next(), True
        old.close()
        self._older[old.path] = old.size
        self._older_size += old.size
        self._notify("started", self.path)

    def close(self) -> None:
        self._writer.close()

    def _next(self) -> SessionWriter:
        stem = self._stem + time.strftime("%Y%m%d-%H%M%S")
        return SessionWriter.in_folder(self._folder, self._header(), self._redactor, stem)

    def _make_room(self, size: int, budget: int) -> None:
        if size > budget // 2:
            raise OSError(errno.EFBIG, "an exchange is larger than half of --disk-budget")
        if self._writer.size + size > budget // _FILES_PER_BUDGET and not self._is_blank:
            # If a new file cannot be made, the record goes into the current one.
            with suppress(UserError):
                self.rotate()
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
