"""Joins the parts of a hunt's results that cannot be worked out again from its trials."""

from collections.abc import Iterable, Sequence
from typing import Any

from pydantic import BaseModel

from stormproxy.results.format import Finding, Results


def merged_findings(parts: Sequence[Results]) -> tuple[Finding, ...]:
    """A cause that several shards found is one finding, which keeps each shard's file."""
    merged: dict[object, Finding] = {}
    for finding in (each for part in parts for each in part.findings):
        # Only the place of a crash or a hang tells two causes apart.
        own_frames = tuple(frame for frame in finding.stack if not (frame.library or finding.located_call))
        key = (finding.outcome, finding.cause, own_frames) if finding.confirmed else id(finding)
        if first := merged.get(key):
            files = (*first.other_files, finding.file, *finding.other_files)
            finding = first.model_copy(update={"trials": first.trials + finding.trials, "other_files": files})
        merged[key] = finding
    return tuple(merged.values())


def added[T: BaseModel](parts: Iterable[T | None]) -> T | None:
    """Counts are summed, and lists are joined without repeats."""
    given = list(filter(None, parts))

    def total(values: list[Any]) -> Any:
        return sum(values) if isinstance(values[0], int | float) else tuple(dict.fromkeys(sum(values, ())))

    totals = {name: total([getattr(each, name) for each in given]) for each in given[:1] for name, _ in each}
    return given[0].model_copy(update=totals) if given else None
