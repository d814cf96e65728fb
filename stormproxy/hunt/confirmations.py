"""Confirms failures while the hunt goes on, so that each finding is shown early.

Each attempt is repeated at most once, and the findings are made from all the attempts at the end. So they are
the same as if nothing had been confirmed before.
"""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Hashable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from stormproxy.engine.engine import Engine
from stormproxy.engine.events import FindingConfirmed
from stormproxy.engine.interruption import gather, together
from stormproxy.engine.trials import TrialRun
from stormproxy.hunt.attempts import Attempts
from stormproxy.hunt.causes import Cause, causes_of, complexity, marks_of
from stormproxy.hunt.findings import Confirmed, confirm, doubted, draft_finding, report
from stormproxy.hunt.targets import Attempt
from stormproxy.results.format import Finding


@dataclass(eq=False)
class _Group:
    """The attempts so far with one cause. Sorting all of them anew after each trial would be too slow."""

    marks: set[Hashable] = field(default_factory=set)
    attempts: list[Attempt] = field(default_factory=list)


class Confirmations:
    def __init__(self, engine: Engine, attempts: Attempts) -> None:
        self._engine = engine
        self._attempts = attempts
        self._repeats: dict[str, Confirmed | None] = {}
        self._locks = defaultdict[str, asyncio.Lock](asyncio.Lock)
        self._shown: set[str] = set()
        self._groups: list[_Group] = []
        self._tasks: asyncio.TaskGroup | None = None

    @asynccontextmanager
    async def meanwhile(self) -> AsyncIterator[None]:
        """Does nothing if it would restart the agent's only process, whose state the check of recovery needs."""
        async with together() as tasks:
            self._tasks = tasks if self._engine.can_run_apart else None
            self._attempts.on_judged = self._notice
            yield

    def begin_the_simplest(self) -> None:
        """A cause may have been confirmed with another attempt than the one that is now its simplest."""
        if self._tasks:
            for cause in causes_of(self._attempts.judged):
                self._tasks.create_task(self._settle(cause))

    async def finish(self) -> list[TrialRun]:
        """Returns the runs that did not fail again."""
        causes = causes_of(self._attempts.judged)
        await gather(map(self._settle, causes))
        return [run for cause in causes for run in doubted(cause, self._repeats)]

    def findings(self) -> list[Finding]:
        """Writes their files. A hunt that was stopped also has findings that are not confirmed."""
        causes = causes_of(self._attempts.judged)
        return list(filter(None, (report(self._engine, cause, self._repeats) for cause in causes)))

    def _notice(self, attempt: Attempt) -> None:
        if not (self._tasks and attempt.run.result.failed):
            return
        marks = marks_of(attempt)
        group = next((each for each in self._groups if each.marks & marks), None)
        if group is None:
            self._groups.append(group := _Group())
            self._tasks.create_task(self._follow(group))
        group.marks |= marks
        group.attempts.append(attempt)

    async def _follow(self, group: _Group) -> None:
        # The simplest attempt is likely among these, and repeating it first saves two starts of the agent.
        await self._attempts.wait_for_others_like(group.attempts[0])
        while left := [each for each in group.attempts if self._repeats.get(each.run.trial.id, True)]:
            if await self._fails_again(min(left, key=complexity), group.attempts):
                return
        self._groups.remove(group)

    async def _settle(self, cause: Cause) -> None:
        for attempt in cause.attempts:
            if await self._fails_again(attempt, cause.attempts):
                return

    async def _fails_again(self, attempt: Attempt, same_cause: Sequence[Attempt]) -> bool:
        name = attempt.run.trial.id
        async with self._locks[name]:
            if name not in self._repeats:
                self._repeats[name] = await confirm(self._engine, attempt.run)
        names = list(dict.fromkeys([name, *(each.run.trial.id for each in same_cause)]))
        if (confirmed := self._repeats[name]) and self._shown.isdisjoint(names):
            self._shown.add(name)
            draft = draft_finding(self._engine, confirmed, causes_of(same_cause)[0].words, names)
            self._engine.emit(FindingConfirmed(draft))
        return bool(self._repeats[name])
