"""Brings together what several trials, or several shards, showed of each write."""

from collections.abc import Iterable

from stormproxy.results.format import WriteSafety


def most_telling(entries: Iterable[WriteSafety]) -> tuple[WriteSafety, ...]:
    """One entry for each write. A repeat that did harm outweighs all else, and a verdict outweighs none."""
    groups: dict[str, list[WriteSafety]] = {}
    for entry in entries:
        groups.setdefault(entry.call, []).append(entry)
    return tuple(max(group, key=_weight) for group in groups.values())


def _weight(entry: WriteSafety) -> tuple[bool, bool, bool, bool, str]:
    is_safe = entry.safe_to_retry
    return entry.repeated, is_safe is False, is_safe is True, entry.trial is not None, entry.reason
