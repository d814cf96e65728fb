"""Maps of where the failures lie: calls against faults, and prompts against faults and mutations."""

from collections.abc import Callable, Iterable, Sequence

from stormproxy.core.text import excerpt
from stormproxy.reports.phrases import call_phrase, capitalised, outcome_words
from stormproxy.results.conclusions import WORST_FIRST
from stormproxy.results.format import Results, TrialResult
from stormproxy.results.scoring import grouped
from stormproxy.viewer.shades import WORST_SHADE_FIRST, shade_of
from stormproxy.wire.json_values import Object

type Heading = tuple[str, str]
"""A name, and a remark that tells it from others of that name."""


def maps_of(results: Results) -> list[Object]:
    trials = [each for each in results.trials if each.kind != "conversation"]
    # The calls stand in the order in which the agent makes them.
    coverage = results.coverage
    places = {name: at for at, name in enumerate(coverage.calls if coverage else ())}
    hunted = [each for each in trials if each.call]
    by_call = sorted(hunted, key=lambda each: places.get(f"{each.target}: {each.call}", len(places)))
    others = [each for each in trials if not each.call]
    has_many_prompts = len({each.golden for each in hunted}) > 1
    has_many_models = len(set(map(_model_of, hunted)) - {""}) > 1

    def call(trial: TrialResult) -> Heading:
        remarks = [_model_of(trial) * has_many_models, excerpt(trial.golden, 50) * has_many_prompts]
        return capitalised(call_phrase(trial.call or "")), ", ".join(filter(None, remarks))

    def prompt(trial: TrialResult) -> Heading:
        return excerpt(trial.golden, 120), ""

    maps = (
        _map("Calls under faults", by_call, call, lambda trial: trial.fault_names[-1:]),
        _map("Prompts under faults", others, prompt, lambda trial: trial.fault_names),
        _map("Prompts under mutations", others, prompt, lambda trial: [trial.mutation]),
    )
    return [each for each in maps if each["cells"]]


def _model_of(trial: TrialResult) -> str:
    name = (trial.call or "").partition(" #")[0]
    return name if name.startswith("model ") else ""


def _map(
    title: str,
    trials: Sequence[TrialResult],
    subject_of: Callable[[TrialResult], Heading],
    causes_of: Callable[[TrialResult], Iterable[str | None]],
) -> Object:
    members = grouped(
        trials, lambda each: [(subject_of(each), (name, "")) for name in causes_of(each) if name]
    )
    rows, columns = (list(dict.fromkeys(key[side] for key in members)) for side in (0, 1))
    # A page scrolls down more easily than sideways, so the longer side makes the rows.
    if len(columns) > len(rows):
        rows, columns, members = (
            columns,
            rows,
            {(second, first): own for (first, second), own in members.items()},
        )
    row_numbers, column_numbers = ({each: at for at, each in enumerate(side)} for side in (rows, columns))
    cells = [
        {"row": row_numbers[row], "column": column_numbers[column], **_cell(own)}
        for (row, column), own in members.items()
    ]
    return {"title": title, "rows": rows, "columns": columns, "cells": cells}


def _cell(trials: Sequence[TrialResult]) -> Object:
    trials = sorted(
        trials, key=lambda each: (WORST_SHADE_FIRST.index(shade_of(each)), WORST_FIRST.index(each.outcome))
    )
    worst = trials[0]
    alike = sum(each.outcome is worst.outcome for each in trials)
    return {
        "shade": shade_of(worst),
        "outcome": outcome_words(worst.outcome),
        "share": f"{alike} of {len(trials)}" if alike < len(trials) else "",
        "trials": [each.id for each in trials],
    }
