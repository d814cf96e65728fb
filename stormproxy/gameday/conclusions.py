"""A game day's verdict, from what its proxies counted and what the audit of their sessions found."""

from collections.abc import Iterator, Sequence

from stormproxy.core.text import percent, plural
from stormproxy.gameday.coordinator import Coordinator
from stormproxy.gameday.stages import Stages
from stormproxy.results.format import Results
from stormproxy.results.game_days import GameDayResults, ProxyResult, StageResult, Verdict
from stormproxy.session.records import timestamp


def stages_of(game: Coordinator) -> Stages:
    progress = [each.progress for each in game.replicas]
    return Stages(
        game.plan, progress, has_scope=bool(game.timetable.scope), is_aborted=bool(game.abort_reason)
    )


def has_conversations(game: Coordinator) -> bool:
    return stages_of(game).tally(range(len(game.plan.stages))).model_calls > 0


def conclude(game: Coordinator, audit: Results | None) -> GameDayResults:
    counted = stages_of(game)
    stages = tuple(counted.results(audit.conversations if audit else None))
    gaps = (*game.gaps, *_untested(game, stages))
    verdict: Verdict = "pass"
    if game.abort_reason or (audit and audit.verdict == "fail"):
        verdict = "fail"
    elif gaps or (has_conversations(game) and not (audit and audit.verdict == "pass")):
        verdict = "inconclusive"
    return GameDayResults(
        name=game.plan.name,
        verdict=verdict,
        aborted=game.abort_reason is not None,
        abort_reason=game.abort_reason,
        seed=game.timetable.seed,
        seconds=round(counted.seconds, 2),
        scope=str(game.timetable.scope) if game.timetable.scope else None,
        proxies=tuple(
            ProxyResult(
                control=each.url,
                replica=each.name,
                started=timestamp(each.progress.started) if each.progress.started else None,
                lost=each.is_lost,
            )
            for each in game.replicas
        ),
        stages=stages,
        sessions=tuple(map(str, game.sessions)),
        audit=audit.verdict if audit else None,
        findings=audit.findings if audit else (),
        notes=tuple(_notes(game, stages)),
        gaps=gaps,
    )


def _untested(game: Coordinator, stages: Sequence[StageResult]) -> Iterator[str]:
    for number, stage in enumerate(stages, 1):
        if stage.profiles and stage.status == "finished" and not stage.all.faulted:
            why = "no rule fired"
            if not stage.all.calls:
                why = "no traffic reached the proxies"
            elif stage.in_scope and not stage.in_scope.calls:
                why = f"none of its {plural(stage.all.calls, 'call')} was in scope"
            yield f"Stage {number} tested nothing: {why}."
    if has_conversations(game):
        for each in (each for each in game.replicas if not each.is_recording):
            yield f"{each.url} runs with --no-record, so its conversations could not be audited."


def _notes(game: Coordinator, stages: Sequence[StageResult]) -> Iterator[str]:
    if stages[0].status == "not_run":
        yield "No stage began, and no proxy's profiles were changed."
        return
    if not has_conversations(game):
        yield "No call to a model passed the proxies, so there was no conversation to audit."
    for each in game.replicas:
        if each.progress.standing and each.progress.started:
            fate = (
                "are back in force"
                if each.progress.ended == "finished"
                else "stay off; `control apply` brings them back"
            )
            yield f"The earlier profiles of {each.url} ({', '.join(each.progress.standing)}) {fate}."
    scope, calls = game.timetable.scope, sum(each.all.calls for each in stages)
    inside = sum(each.in_scope.calls for each in stages if each.in_scope)
    if scope and scope.sample is not None and calls:
        yield f"{percent(inside / calls)} of the calls were in scope, for a sample of {percent(scope.sample)}."
