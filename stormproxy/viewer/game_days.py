"""A game day's stages, from its results or, while it runs, from a proxy's status."""

from collections.abc import Sequence

from stormproxy.reports.game_days import groups_of, recoveries_of
from stormproxy.results.game_days import GameDayResults, StageResult
from stormproxy.wire.json_values import Object, object_at, objects_at

_GROUPS = {"in_scope": "in scope", "out_of_scope": "out of scope", "unscoped": "all"}


def game_day_of(stages: Sequence[StageResult], results: GameDayResults | None) -> Object:
    return {
        "scope": results and results.scope,
        "abort_reason": results and results.abort_reason,
        "remarks": [*recoveries_of(results), *results.notes] if results else [],
        "stages": [
            stage.model_dump(include={"name", "profiles", "status", "seconds", "planned_seconds"})
            | {"groups": [{"name": name} | each.model_dump() for name, each in groups_of(stage).items()]}
            for stage in stages
        ],
    }


def game_day_on_proxy(status: Object) -> Object | None:
    if not (game := object_at(status, "gameday")):
        return None
    stages, start = [], 0.0
    for number, stage in enumerate(objects_at(game, "timetable"), 1):
        state = "finished" if number < game["stage"] else "running" if number == game["stage"] else "not_run"
        stages.append(
            {
                "name": ", ".join(stage["profiles"]) or "no faults",
                "profiles": stage["profiles"],
                "status": state,
                "seconds": min(max(0, game["seconds"] - start), stage["seconds"]),
                "planned_seconds": stage["seconds"],
                "groups": [
                    {"name": _GROUPS[name]} | counts for name, counts in sorted(stage["counts"].items())
                ],
            }
        )
        start += stage["seconds"]
    remarks = ["These are the counts of this proxy alone."]
    return {"scope": game.get("scope"), "abort_reason": None, "remarks": remarks, "stages": stages}
