"""The proxy's session, as the rest of the proxy sees it. It keeps the recorder's process running."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from stormproxy.core.errors import UserError
from stormproxy.proxy.event_log import EventLog
from stormproxy.proxy.recorder.jobs import Jobs, Notice, SessionPlan
from stormproxy.proxy.recorder.process import Done, RecorderProcess
from stormproxy.redaction.redactor import Redactor
from stormproxy.session.recorder import Excerpt
from stormproxy.session.records import Record

_SECONDS_BETWEEN_STARTS = 1
_SECONDS_TO_FINISH = 30


class RecorderClient:
    """Until `detach` is called, jobs are done at once and in this process."""

    def __init__(self, redactor: Redactor, plan: SessionPlan | None, event_log: EventLog) -> None:
        self._redactor = redactor
        self._plan = plan
        self._event_log = event_log
        self._jobs = Jobs(redactor, plan)
        self.paths = [self._jobs.recorder.path] if self._jobs.recorder else []
        self._process: RecorderProcess | None = None
        self._watch: asyncio.Task[None] | None = None

    @property
    def path(self) -> Path | None:
        """The file that is being written, if any is."""
        return self.paths[-1] if self.paths else None

    @property
    def pid(self) -> int | None:
        return self._process.pid if self._process else None

    async def detach(self, on_death: Callable[[], None]) -> None:
        await self._fork()
        self._watch = asyncio.create_task(self._keep_running(on_death))

    def send(self, job: Callable[..., Any], *arguments: Any, done: Done = lambda *_: None) -> None:
        """`job` is a method of `Jobs`."""
        if self._process:
            self._process.send(job.__name__, arguments, done)
        else:
            done(job(self._jobs, *arguments), None)

    def ask[T](self, job: Callable[..., T], *arguments: Any) -> asyncio.Future[T]:
        """The future raises a UserError if the job fails or is lost."""
        future: asyncio.Future[T] = asyncio.get_running_loop().create_future()

        def done(result: T, failure: str | None) -> None:
            if not future.done():
                future.set_exception(UserError(failure)) if failure else future.set_result(result)

        self.send(job, *arguments, done=done)
        return future

    def write(self, record: Record, origin: float, lost: Callable[[str], None]) -> None:
        def done(write_error: str | None, failure: str | None) -> None:
            if why := write_error or failure:
                lost(why)

        if self._plan:
            self._plan = self._plan.after(record)
            self.send(Jobs.write, record, origin, done=done)

    def since(self, mark: Excerpt) -> list[Excerpt]:
        """What has been recorded since then. The budget may have deleted some of the files."""
        return [mark, *map(Excerpt, self.paths[self.paths.index(mark.path) + 1 :])]

    async def catch_up(self, seconds: float) -> None:
        if self._process:
            await self._process.catch_up(seconds)

    async def finish(self) -> None:
        if self._watch:
            self._watch.cancel()
        if self._process:
            await self._process.close(_SECONDS_TO_FINISH)

    def close(self) -> None:
        """Close this process's own copy of the file."""
        if self._jobs.recorder:
            self._jobs.recorder.close()

    async def _fork(self) -> None:
        try:
            process = RecorderProcess(self._jobs, self._show)
        finally:
            self.close()
        await process.connect()
        self._process = process

    async def _keep_running(self, on_death: Callable[[], None]) -> None:
        started = -float("inf")
        while self._process:
            if not self._process.ended.done():
                await asyncio.shield(self._process.ended)
                on_death()
            await asyncio.sleep(started + _SECONDS_BETWEEN_STARTS - time.monotonic())
            started = time.monotonic()
            try:
                # The old file may end in half a line, so the session goes on in a new one.
                self._jobs = Jobs(self._redactor, self._plan and replace(self._plan, is_resumed=True))
                if self._jobs.recorder:
                    self._show(("started", self._jobs.recorder.path))
                await self._fork()
            except (UserError, OSError) as error:
                self._event_log.notice(f"cannot start the recorder again: {error}")

    def _show(self, notice: Notice) -> None:
        if isinstance(notice, str):
            self._event_log.notice(notice)
        else:
            self.paths += [notice[1]] if notice[0] == "started" else []
            self._event_log.session_file(*notice)
