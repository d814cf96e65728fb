"""Profiles for drafts. They name no host, since a draft may be run against another copy of the backend."""

from collections.abc import Iterable

from stormproxy.authoring.names import slug
from stormproxy.history import Call, History
from stormproxy.history.words import without_ids
from stormproxy.hunt.points import PlannedFault, points_of
from stormproxy.wire.json_values import Object


def profile_of(name: str, faults: Iterable[PlannedFault]) -> Object | None:
    rules = [planned.rule() for planned in faults]
    for rule in rules:
        rule["match"].pop("host", None)
    return {"name": slug(name, "_"), "rules": rules} if rules else None


def failing_once(history: History, call: Call) -> Object | None:
    """A write takes effect and its reply is lost. Any other call gets an error."""
    point = next((each for each in points_of(history) if each.call is call), None)
    if point is None:
        return None
    if point.is_local or (call.kind == "tool" and call.transport != "http" and not call.writes):
        name = fault = "tool_error"
    else:
        name, fault = ("lost_reply", "drop_response") if call.writes else ("one_error", "server_error")
    match = dict(point.match)
    if call.kind == "model":
        match = {"backend": "llm"}
    elif call.transport == "http":
        match = {"method": match["method"], "path": without_ids(match["path"])}
    elif call.tool and not point.is_local:
        match = {"backend": "tool", "tool": match.get("tool", call.tool)}
    match.pop("host", None)
    return {"name": name, "rules": [{"fault": fault, "match": match, "when": {"first": 1}}]}
