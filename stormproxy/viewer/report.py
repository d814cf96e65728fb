"""report.html: the viewer and its data in one file that works offline."""

from collections.abc import Iterator
from typing import Any

from stormproxy.reports.game_days import game_day_markdown
from stormproxy.reports.markdown import markdown
from stormproxy.results.format import Results, TrialResult
from stormproxy.results.game_days import GameDayResults
from stormproxy.viewer.overview import overview_of
from stormproxy.viewer.page import page
from stormproxy.viewer.shades import WORST_SHADE_FIRST, shade_of
from stormproxy.viewer.snapshot import Snapshot
from stormproxy.viewer.stories import call_in, story_of
from stormproxy.wire.json_values import Object

# These keep the file small enough to attach to a CI job, and quick to write.
_MOST_CALLS = 3000
_MOST_CHARACTERS = 12_000_000
_MOST_STORIES = 3000
_LONGEST_TEXT = 8000
_SHORTEST_SHARED = 32
_LEFT_OUT = "Its calls are not in this file. `stormproxy ui FOLDER` shows them."


class _Texts(dict[str, int]):
    """Most trials repeat the same few messages, so each text is stored once, and named by its number."""

    size = 0

    def shared(self, value: Any) -> Any:
        if isinstance(value, str) and len(value) >= _SHORTEST_SHARED:
            self.size += 0 if value in self else len(value)
            return {"$": self.setdefault(value, len(self))}
        if isinstance(value, dict):
            return {key: self.shared(each) for key, each in value.items()}
        return list(map(self.shared, value)) if isinstance(value, list | tuple) else value


def html(results: Results | None, game_day: GameDayResults | None = None) -> bytes:
    snapshot, texts = Snapshot.of("", results, game_day), _Texts()
    stories: Object = {}
    calls: Object = {}
    for trial in _by_interest(snapshot)[:_MOST_STORIES]:
        has_room = len(calls) < _MOST_CALLS and texts.size < _MOST_CHARACTERS
        # An audit gives most conversations no file, and those users' traffic does not belong in a report either.
        story = story_of(trial, snapshot.histories if has_room and trial.session else None, _LEFT_OUT)
        stories[trial.id] = texts.shared(story)
        for name, number, is_clean in _calls_in(story):
            key = f"{name}/{'clean' if is_clean else 'calls'}/{number}"
            if key not in calls and texts.size < _MOST_CHARACTERS:
                detail = call_in(snapshot.histories, name, number, is_clean=is_clean, longest=_LONGEST_TEXT)
                calls[key] = texts.shared(detail)
    overview = overview_of(snapshot)
    plain = (game_day_markdown(game_day) if game_day else b"") + (markdown(results) if results else b"")
    data = {"overview": overview, "stories": stories, "calls": calls, "texts": list(texts)}
    return page(f"stormproxy: {overview['verdict']}", data, plain.decode())


def _by_interest(snapshot: Snapshot) -> list[TrialResult]:
    firsts = {each.trials[0] for each in snapshot.results.findings}
    return sorted(
        snapshot.results.trials,
        key=lambda each: (each.id not in firsts, WORST_SHADE_FIRST.index(shade_of(each))),
    )


def _calls_in(story: Object) -> Iterator[tuple[str, int, bool]]:
    """Many trials share one clean run, whose calls are stored under its own trial if it has one."""
    yield from ((story["id"], each["number"], False) for each in story["run"]["calls"])
    if clean := story["clean"]:
        yield from (
            (clean["trial"] or story["id"], each["number"], not clean["trial"]) for each in clean["calls"]
        )
