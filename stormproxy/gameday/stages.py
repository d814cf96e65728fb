"""Adds up the proxies' counts into each stage's result."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import accumulate, takewhile
from statistics import median

from stormproxy.gameday.recovery import recovery_seconds
from stormproxy.results.format import ConversationResult
from stormproxy.results.game_days import GroupResult, StageResult
from stormproxy.results.tallies import Group, Progress, Tally
from stormproxy.session.records import timestamp
from stormproxy.suites.plans import GamePlan, Stage

_EVERYONE: tuple[Group, ...] = ("in_scope", "out_of_scope", "unscoped")


class Stages:
    def __init__(
        self, plan: GamePlan, progress: Sequence[Progress], *, has_scope: bool, is_aborted: bool
    ) -> None:
        self._stages = plan.stages
        self._progress = progress
        self._has_scope = has_scope
        self._is_aborted = is_aborted
        self._starts = list(accumulate((each.for_ for each in plan.stages), initial=0.0))
        self._begun = max(len(each.stages) for each in progress)
        self.seconds = max(each.seconds for each in progress)
        self._origin = median([each.started for each in progress if each.started] or [0])

    def tally(self, numbers: Sequence[int], groups: Sequence[Group] = _EVERYONE) -> Tally:
        stages = (each.stages[at] for each in self._progress for at in numbers if at < len(each.stages))
        return sum((stage[group] for stage in stages for group in groups if group in stage), Tally())

    def results(self, conversations: Sequence[ConversationResult] | None = None) -> Iterator[StageResult]:
        by_stage: dict[int, list[ConversationResult]] = {}
        for each in conversations or ():
            by_stage.setdefault(self._stage_of(each), []).append(each)
        for at, stage in enumerate(self._stages):
            yield self._result(at, stage, None if conversations is None else by_stage.get(at, []))

    def _result(self, at: int, stage: Stage, conversations: list[ConversationResult] | None) -> StageResult:
        def group(groups: Sequence[Group], in_scope: bool | None) -> GroupResult:
            own = conversations and [each for each in conversations if in_scope in (None, each.in_scope)]
            return _group_result(self.tally([at], groups), own)

        profiles = tuple(each.name for each in stage.profile)
        is_scoped = self._has_scope or any(each.scope for each in stage.profile)
        is_after_faults = any(each.profile for each in self._stages[:at])
        is_last = at == self._begun - 1 and not all(each.ended == "finished" for each in self._progress)
        recovered, recovery = self._recovery(at)
        return StageResult(
            name=stage.name or ", ".join(profiles) or ("recovery" if is_after_faults else "baseline"),
            profiles=profiles,
            status="not_run"
            if at >= self._begun
            else "finished"
            if not is_last
            else "aborted"
            if self._is_aborted
            else "running",
            planned_seconds=stage.for_,
            seconds=round(min(max(0, self.seconds - self._starts[at]), stage.for_), 2),
            started=timestamp(self._origin + self._starts[at]) if at < self._begun else None,
            all=group(_EVERYONE, None),
            in_scope=group(["in_scope"], True) if is_scoped else None,
            out_of_scope=group(["out_of_scope"], False) if is_scoped else None,
            recovered=recovered,
            recovery_seconds=recovery,
        )

    def _recovery(self, at: int) -> tuple[bool | None, float | None]:
        groups = ("in_scope",) if self._has_scope else _EVERYONE
        after = self.tally(self._calm_from(at + 1), groups)
        if not (self._stages[at].profile and after.calls_by_step):
            return None, None
        usual = self.tally(self._calm_from(0))
        usual = usual if usual.calls else self.tally(range(self._begun), ["out_of_scope"])
        seconds = recovery_seconds(after, self._starts[at + 1], usual.failed / max(1, usual.calls))
        return seconds is not None, seconds

    def _calm_from(self, first: int) -> list[int]:
        return list(takewhile(lambda at: not self._stages[at].profile, range(first, self._begun)))

    def _stage_of(self, conversation: ConversationResult) -> int:
        """The first stage with faults that it overlaps, or else the stage in which it began."""
        began, ended = (
            datetime.fromisoformat(each).timestamp() - self._origin
            for each in (conversation.started, conversation.ended)
        )
        met = [
            at
            for at in range(self._begun)
            if began < min(self._starts[at + 1], self.seconds) and ended >= self._starts[at]
        ]
        return next((at for at in met if self._stages[at].profile), met[0] if met else -1)


def _group_result(tally: Tally, conversations: Sequence[ConversationResult] | None) -> GroupResult:
    return GroupResult(
        calls=tally.calls,
        failed=tally.failed,
        failure_rate=round(tally.failed / tally.calls, 4) if tally.calls else None,
        faulted=tally.faulted,
        p50_ms=tally.latency(0.5),
        p95_ms=tally.latency(0.95),
        conversations=None if conversations is None else len(conversations),
        failed_conversations=None if conversations is None else sum(each.failed for each in conversations),
    )
