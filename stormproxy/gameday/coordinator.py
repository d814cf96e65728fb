"""Starts a game day on all its proxies or on none, keeps their leases, and stops them all if anything goes wrong."""

import asyncio
import secrets
import ssl
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from pathlib import Path

import httpx

from stormproxy.core.errors import ProxyError, UserError
from stormproxy.engine.interruption import gather, together, unless_interrupted
from stormproxy.gameday.conditions import Abort, Condition, conditions_of
from stormproxy.gameday.replicas import Refusal, Replica
from stormproxy.rules.timetable import LEAD_SECONDS, LEASE_SECONDS
from stormproxy.suites.plans import GamePlan

_RENEWAL_SECONDS = 0.25
_SECONDS_TO_SETTLE = 3
_EARLY_ENDS = {
    "stopped": "another client stopped it on {}.",
    "lease_lapsed": "its lease lapsed on {}, which had not heard from gameday.",
    "cleared": "the faults were cleared on {}.",
    "shutting_down": "{} is shutting down.",
}


class Coordinator:
    def __init__(self, plan: GamePlan, seed: int, urls: Sequence[str], token: str | None) -> None:
        self.plan = plan
        self.timetable = plan.timetable(seed)
        self.id = f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(3)}"
        self.replicas = [Replica(url, token, self.id) for url in urls]
        self.abort_reason: str | None = None
        self.sessions: list[Path] = []
        self.gaps: list[str] = []
        """What is missing from the counts or the sessions."""
        # The shell's proxy variables are ignored, because they may name the very proxy that is failing calls.
        self._http = httpx.AsyncClient(trust_env=False, verify=ssl.create_default_context(), timeout=None)
        self.conditions = conditions_of(plan.abort_if, self.replicas, self._http)
        self._reserved: list[Replica] = []

    async def run(self, announce: Callable[[], None], show: Callable[[], None], folder: Path) -> None:
        """Raises UserError if it could not start.

        `announce` is called once the proxies are known, and `show` often. The sessions go into `folder`.
        """
        try:
            if not await unless_interrupted(self._play(announce, show)):
                self.abort_reason = self.abort_reason or "it was interrupted."
            show()
            if not await unless_interrupted(self._collect(folder)):
                self.gaps.append("The collection of the sessions was interrupted.")
        finally:
            await gather([self._http.aclose(), *(each.close() for each in self.replicas)])

    async def _play(self, announce: Callable[[], None], show: Callable[[], None]) -> None:
        try:
            await self._on_all(Replica.greet)
            await self._drop_duplicates()
            announce()
            async with together() as tasks:
                await self._on_all(lambda each: self._reserve(each, tasks))
                await gather(map(self._wait_until_clear, self.conditions))
                await self._start()
                watchers = [tasks.create_task(self._watch(each)) for each in self.conditions]
                while not all(each.progress.ended for each in self.replicas):
                    show()
                    await asyncio.sleep(0.1)
                for each in watchers:
                    each.cancel()
        except Abort as abort:
            self.abort_reason = str(abort)
        finally:
            stopping = asyncio.create_task(self._stop(self._reserved))
            # A signal that comes just now must not keep the faults on.
            while not stopping.done():
                with suppress(asyncio.CancelledError):
                    await asyncio.shield(stopping)

    async def _on_all(self, step: Callable[[Replica], Awaitable[None]]) -> None:
        async def refusal_of(replica: Replica) -> str | None:
            try:
                await step(replica)
            except ProxyError as error:
                return f"{replica.url}: {error}"
            return None

        if refusals := list(filter(None, await gather(map(refusal_of, self.replicas)))):
            raise UserError("\n".join([*refusals, "The game day did not start on any proxy."]))

    async def _drop_duplicates(self) -> None:
        first = {each.instance: each for each in reversed(self.replicas)}
        for each in [each for each in self.replicas if first[each.instance] is not each]:
            self.replicas.remove(each)
            await each.close()

    async def _reserve(self, replica: Replica, tasks: asyncio.TaskGroup) -> None:
        await replica.reserve(self.timetable)
        self._reserved.append(replica)
        tasks.create_task(self._keep_lease(replica))

    async def _start(self) -> None:
        async def start(replica: Replica) -> None:
            # The rest of the lead is left for stopping the others before they begin.
            try:
                await asyncio.wait_for(replica.start(), 0.7 * LEAD_SECONDS)
            except TimeoutError:
                raise ProxyError("it did not confirm the start in time.") from None

        await self._on_all(start)

    async def _keep_lease(self, replica: Replica) -> None:
        """Without one proxy's counts the failure rate is unknown, so losing one aborts the game day on all."""
        try:
            async with asyncio.timeout(LEASE_SECONDS) as deadline:
                while not replica.progress.ended:
                    await asyncio.sleep(_RENEWAL_SECONDS)
                    try:
                        await replica.renew()
                    except Refusal as refusal:
                        raise Abort(f"{replica.url} was lost: {refusal}") from None
                    except ProxyError:
                        continue
                    deadline.reschedule(asyncio.get_running_loop().time() + LEASE_SECONDS)
        except TimeoutError:
            raise Abort(f"{replica.url} was lost: there was no contact for {LEASE_SECONDS:g}s.") from None
        if words := _EARLY_ENDS.get(replica.progress.ended):
            raise Abort(words.format(replica.url))

    async def _wait_until_clear(self, condition: Condition) -> None:
        while not await condition.check():
            await asyncio.sleep(condition.interval)

    async def _watch(self, condition: Condition) -> None:
        while True:
            await asyncio.sleep(condition.interval)
            await condition.check()

    async def _stop(self, replicas: Sequence[Replica]) -> None:
        async def stop(replica: Replica) -> None:
            try:
                await asyncio.wait_for(replica.stop(), LEASE_SECONDS)
            except (ProxyError, TimeoutError):
                replica.is_lost = True
            else:
                replica.is_lost = False

        await gather(map(stop, replicas))

    async def _collect(self, folder: Path) -> None:
        begun = [each for each in self._reserved if each.progress.started and not each.is_lost]
        # Calls that were held have just been released, and they belong in the counts and the sessions.
        deadline = time.monotonic() + _SECONDS_TO_SETTLE
        while (
            busy := [e for e in begun if e.progress.open and not e.is_lost]
        ) and time.monotonic() < deadline:
            await asyncio.sleep(_RENEWAL_SECONDS)
            await self._stop(busy)
        self.gaps += [
            f"{each.url} did not confirm the end. Its lease has stopped its faults, but its sessions are missing."
            for each in self._reserved
            if each.is_lost
        ]
        await gather(self._download(each, folder) for each in begun if not each.is_lost)
        self.sessions.sort()

    async def _download(self, replica: Replica, folder: Path) -> None:
        try:
            count = await replica.count_sessions()
        except ProxyError as error:
            self.gaps.append(f"The sessions of {replica.url} are missing: {error}")
            return
        for number in range(count):
            path = folder / f"{self.id}-proxy{self.replicas.index(replica) + 1}-{number + 1:03}.jsonl"
            try:
                await replica.download_session(number, path)
            except ProxyError as error:
                self.gaps.append(f"A session file of {replica.url} is missing: {error}")
            else:
                self.sessions.append(path)
