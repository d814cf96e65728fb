"""Which profiles are in force, as an operator switches them and as their files change."""

import asyncio
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from stormproxy.config.documents import fold
from stormproxy.core.errors import UserError, unknown
from stormproxy.proxy.interceptor import Interceptor
from stormproxy.proxy.lanes import Lane, RuleScope
from stormproxy.results.tallies import Ended
from stormproxy.rules.loading import built_in_profiles, distinct, read_profile_file
from stormproxy.rules.profile import Profile
from stormproxy.rules.schedule import Schedule
from stormproxy.session.records import ProfilesRecord, timestamp

# Files are polled, because a mounted ConfigMap changes by swapping a link, and some mounts send no events.
_POLL_SECONDS = 0.5

GAME_DAY_UNDER_WAY = "a game day is under way on this proxy. Wait, or end it with `stormproxy control clear`."

type Selection = Sequence[Path | Profile]
"""The chosen profiles. A path stands for the last valid profile that its file held."""


class ProfileManager:
    def __init__(self, interceptor: Interceptor, seed: int, files: Iterable[Path]) -> None:
        self.reload_errors: dict[Path, str] = {}
        self.end_game_day: Callable[[Ended], None] | None = None
        """This is set while a game day holds the proxy."""
        self._stage: Selection | None = None
        self._interceptor = interceptor
        self._seed = seed
        self._versions = {path: _version(path) for path in files}
        self._files = {path: read_profile_file(path) for path in self._versions}
        self._permanent: Selection = tuple(self._files)
        self._temporary: tuple[Selection, asyncio.TimerHandle, float] | None = None
        self.profiles = self._resolved(self._permanent)
        self.main = self.new_lane(self.profiles)
        self.lanes = {"main": self.main}
        self._permanent_schedule = self.main.standing.schedule
        interceptor.metrics.show_profiles(self.profiles, self.main.standing.schedule.rule_stats.values())

    @property
    def seconds_left(self) -> float | None:
        return self._temporary and max(0.0, round(self._temporary[2] - time.monotonic(), 1))

    @property
    def own_names(self) -> list[str]:
        """The profiles that were given as files at the start, which can be applied by name."""
        return [each.name for each in self._files.values()]

    def new_lane(self, profiles: Iterable[Profile] = ()) -> Lane:
        return Lane(RuleScope(Schedule(profiles, self._seed, time.monotonic())))

    def apply(self, wanted: Iterable[str | Profile], seconds: float | None = None) -> None:
        if self.end_game_day:
            raise UserError(GAME_DAY_UNDER_WAY)
        selection = [self._named(each) if isinstance(each, str) else each for each in wanted]
        self._resolved(selection)
        self._cancel_timer()
        if seconds is None:
            self._permanent = selection
        else:
            timer = asyncio.get_running_loop().call_later(seconds, self._expire)
            self._temporary = selection, timer, time.monotonic() + seconds
        self._switch("applied" if selection else "cleared", resumed=None)

    def enter_stage(self, why: str, profiles: Sequence[Profile], schedule: Schedule) -> None:
        """Put a game day's stage in force. The standing profiles wait, because they would not keep to its scope."""
        self._cancel_timer()
        self._stage, self.profiles = profiles, tuple(profiles)
        self._enforce(why, schedule)

    def leave_stage(self, why: str, *, restore: bool) -> None:
        self._stage = None
        if not restore:
            self._permanent = ()
        self._switch(why, resumed=self._permanent_schedule)

    def clear(self) -> None:
        if self.end_game_day:
            self.end_game_day("cleared")
        self.apply(())
        self.halt()

    def halt(self) -> None:
        """Stop every rule from firing, including the rules of trials under way."""
        if self.end_game_day:
            self.end_game_day("shutting_down")
        self._cancel_timer()
        for lane in self.lanes.values():
            for scope in filter(None, (lane.standing, lane.trial)):
                scope.halt()
                if scope.trial:
                    scope.problems.append("The proxy's faults were cleared during the trial.")

    async def watch_files(self) -> None:
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            for path, known in self._versions.items():
                if (version := _version(path)) != known:
                    self._versions[path] = version
                    await self._reload(path)

    async def _reload(self, path: Path) -> None:
        old = self._files[path]
        try:
            self._files[path] = await asyncio.to_thread(read_profile_file, path)
            for selection in (self._permanent, self._selection):
                self._resolved(selection)
        except Exception as error:
            self._files[path] = old
            why = self.reload_errors[path] = self._interceptor.redactor.text(str(error))
            self._interceptor.event_log.warn(f"{why} The rules from before this edit stay.")
        else:
            self.reload_errors.pop(path, None)
            # An edit does not bring back faults that were cleared.
            if self._files[path] != old and path in self._selection:
                self._switch("reloaded", resumed=self.main.standing.schedule)
        self._interceptor.metrics.reload_errors.set(len(self.reload_errors))

    @property
    def _selection(self) -> Selection:
        if self._stage is not None:
            return self._stage
        return self._temporary[0] if self._temporary else self._permanent

    def _resolved(self, selection: Selection) -> tuple[Profile, ...]:
        return distinct(self._files[each] if isinstance(each, Path) else each for each in selection)

    def _named(self, name: str) -> Path | Profile:
        """Find a profile by name. Paths are not accepted, so that the API cannot be made to read other files."""
        own, built_in = {fold(each.name): path for path, each in self._files.items()}, built_in_profiles()
        if fold(name) in own:
            return own[fold(name)]
        if path := built_in.get(fold(name).replace("-", "_")):
            return read_profile_file(path)
        raise UserError(unknown("profile", name, own | built_in))

    def _cancel_timer(self) -> None:
        if self._temporary:
            self._temporary[1].cancel()
        self._temporary = None

    def _expire(self) -> None:
        self._temporary = None
        self._switch("expired", resumed=self._permanent_schedule)

    def _switch(self, why: str, *, resumed: Schedule | None) -> None:
        self.profiles = self._resolved(self._selection)
        known = self.main.standing.schedule.conversations
        schedule = Schedule(self.profiles, self._seed, time.monotonic(), conversations=known)
        if resumed:
            schedule.resume(resumed)
        if not self._temporary:
            self._permanent_schedule = schedule
        self._enforce(why, schedule)

    def _enforce(self, why: str, schedule: Schedule) -> None:
        interceptor, scope = self._interceptor, self.main.standing
        scope.schedule = schedule
        for exchange in list(scope.open):
            exchange.release()
        interceptor.metrics.show_profiles(self.profiles, scope.schedule.rule_stats.values())
        interceptor.accounting.keep(
            scope,
            ProfilesRecord(time=timestamp(), profiles=tuple(each.as_written() for each in self.profiles)),
        )
        names = [each.name for each in self.profiles]
        line = f"{time.strftime('%H:%M:%S')} profiles {why}; in force: {', '.join(names) or 'none'}"
        interceptor.event_log.say(
            "profiles", [line], profiles=names, reason=why, seconds_left=self.seconds_left
        )


def _version(path: Path) -> object:
    with suppress(OSError):
        status = path.stat()
        return status.st_ino, status.st_mtime_ns, status.st_size
    return None
