"""Heat maps: where the failures lie."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from stormproxy.core.text import excerpt
from stormproxy.results.format import Rate, Results, TrialResult
from stormproxy.results.scoring import grouped, rate_of


@dataclass(frozen=True)
class Square:
    rate: Rate
    positions: list[int]

    @property
    def shade(self) -> str:
        if self.rate.rate is None:
            return "unknown"
        return "good" if not self.rate.failed else "mixed" if self.rate.passed else "bad"


@dataclass(frozen=True)
class HeatMap:
    title: str
    columns: list[str]
    rows: dict[str, list[Square | None]]


def heat_maps(results: Results) -> list[HeatMap]:
    def faults(trial: TrialResult) -> list[str]:
        return ["baseline"] if trial.kind == "baseline" else trial.fault_names

    def call(trial: TrialResult) -> str:
        return f"{trial.target or excerpt(trial.golden, 30)}: {trial.call}"

    if results.conversations:
        return []
    maps = (
        _heat_map(
            results, "Calls under faults", call, lambda trial: trial.fault_names[-1:] if trial.call else []
        ),
        _heat_map(results, "Prompts under faults", lambda trial: trial.golden, faults),
        _heat_map(
            results, "Prompts under mutations", lambda trial: trial.golden, lambda trial: [trial.mutation]
        ),
    )
    return [each for each in maps if set(each.columns) - {"baseline"}]


def _heat_map(
    results: Results,
    title: str,
    row_of: Callable[[TrialResult], str],
    columns_of: Callable[[TrialResult], Iterable[str | None]],
) -> HeatMap:
    positions = {trial.id: position for position, trial in enumerate(results.trials)}
    members = grouped(
        results.trials, lambda each: [(row_of(each), column) for column in columns_of(each) if column]
    )
    squares = {
        key: Square(rate_of(trials), [positions[each.id] for each in trials])
        for key, trials in members.items()
    }
    columns = list(dict.fromkeys(column for _, column in squares))
    rows = dict.fromkeys(row for row, _ in squares)
    return HeatMap(title, columns, {row: [squares.get((row, column)) for column in columns] for row in rows})
