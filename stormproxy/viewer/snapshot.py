"""All that the page can show at one moment."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Self

from stormproxy.results.format import Results
from stormproxy.results.game_days import GameDayResults, StageResult
from stormproxy.session.files import Place
from stormproxy.session.records import timestamp
from stormproxy.viewer.histories import Histories

type Kind = Literal["run", "hunt", "audit", "gameday", "session", "live"]


class Progress(NamedTuple):
    state: Literal["running", "stopped", "reading"]
    text: str
    share: float | None = None


class ExchangeRow(NamedTuple):
    """An exchange of a recording, as its list shows it."""

    place: Place
    id: int
    time: str
    label: str
    got: str
    failed: bool
    milliseconds: float
    faults: tuple[str, ...]


@dataclass(frozen=True)
class Snapshot:
    kind: Kind
    name: str
    results: Results
    histories: Histories
    progress: Progress | None = None
    """None once there is nothing more to come."""
    game_day: GameDayResults | None = None
    stages: Sequence[StageResult] = ()
    exchanges: Sequence[ExchangeRow] = ()
    conversation_at: dict[Place, str] = field(default_factory=dict)
    under_way: frozenset[str] = frozenset()
    """The conversations that may not have ended yet."""

    @classmethod
    def of(cls, name: str, results: Results | None, game_day: GameDayResults | None = None) -> Self:
        """For a command that has finished."""
        results = results or no_results()
        kind: Kind = "audit" if results.tool_calls is not None else "hunt" if results.coverage else "run"
        if game_day:
            return cls("gameday", game_day.name, results, Histories(results), None, game_day, game_day.stages)
        return cls(kind, name, results, Histories(results))


def no_results() -> Results:
    return Results(seed=0, time=timestamp(), seconds=0, trials=(), tool_calls=0)
