"""What the page is given at the start: the findings, a row for each trial, the maps and the details."""

import shlex
from collections.abc import Iterator
from contextlib import suppress

from stormproxy.checks.base import Outcome
from stormproxy.checks.logs import without_logs
from stormproxy.core.errors import UserError
from stormproxy.core.text import excerpt, percent
from stormproxy.history import History
from stormproxy.reports.phrases import (
    capitalised,
    finding_sentence,
    outcome_words,
    story_phrase,
    trial_phrase,
)
from stormproxy.reports.summary import (
    callers_of,
    place_of,
    recurrence,
    remarks,
    score_rows,
    unused_acceptances,
    warned,
    writes_of,
)
from stormproxy.results.format import Finding, TrialResult
from stormproxy.results.scoring import grouped
from stormproxy.viewer.claims import said_and_did
from stormproxy.viewer.game_days import game_day_of
from stormproxy.viewer.maps import maps_of
from stormproxy.viewer.shades import shade_of
from stormproxy.viewer.snapshot import Snapshot
from stormproxy.viewer.tables import tables_of
from stormproxy.wire.json_values import Object

# Only this many findings have their sessions read for the first page.
_FINDINGS_WITH_CALLS = 30
_LONGEST_ANSWER = 500


def overview_of(snapshot: Snapshot) -> Object:
    results, game = snapshot.results, snapshot.game_day
    has_verdict = not snapshot.progress and snapshot.kind != "live"
    newly = set(results.comparison.newly_failing if results.comparison else ())
    flaky = results.reliability.flaky if results.reliability else {}
    return {
        "kind": snapshot.kind,
        "name": snapshot.name,
        "unit": results.unit,
        "verdict": (game or results).verdict if has_verdict else None,
        "facts": list(_facts(snapshot, has_verdict=has_verdict)),
        "progress": snapshot.progress and snapshot.progress._asdict(),
        "gaps": [*(game.gaps if game else ()), *(results.gaps if has_verdict else results.untested)],
        "findings": [
            _finding(each, snapshot, reads_calls=at < _FINDINGS_WITH_CALLS)
            for at, each in enumerate(results.findings)
        ],
        "accepted": [_finding(each, snapshot, reads_calls=False) for each in results.accepted],
        "notices": [each for each in _notices(snapshot) if each["items"]],
        "scores": [[label, percent(share), words] for label, share, words in score_rows(results)],
        "remarks": [*results.notes, *(remarks(results) if results.trials else ())],
        "tables": list(tables_of(results)),
        "maps": maps_of(results),
        "trials": [
            _row(each, snapshot, ["newly failing"] * (each.id in newly) + ["flaky"] * (each.case in flaky))
            for each in results.trials
        ],
        "exchanges": len(snapshot.exchanges) if snapshot.kind in ("session", "live") else None,
        "game_day": game_day_of(snapshot.stages, game) if snapshot.stages else None,
    }


def _facts(snapshot: Snapshot, *, has_verdict: bool) -> Iterator[str]:
    results = snapshot.results
    yield f"{len(results.trials):,} {results.unit}{'s' * (len(results.trials) != 1)}"
    if results.score is not None and has_verdict:
        gate = "" if results.min_score is None else f", of {percent(results.min_score)} required"
        yield f"score {percent(results.score)}{gate}"
    yield from filter(None, [warned(results)])
    if snapshot.kind in ("run", "hunt") and results.seconds:
        yield from (
            f"{results.seconds:.0f} s",
            f"seed {results.seed}",
            f"{results.time[:16].replace('T', ' ')} UTC",
        )


def _finding(finding: Finding, snapshot: Snapshot, *, reads_calls: bool) -> Object:
    first = snapshot.histories.trials[finding.trials[0]]
    history = History()
    with suppress(UserError):
        history = snapshot.histories.of(first) if reads_calls else history
    answer = without_logs(history.text, history) or first.answer
    return {
        "sentence": finding_sentence(finding),
        "outcome": outcome_words(finding.outcome),
        "risk": finding.risk,
        "recurrence": recurrence(finding, snapshot.results.unit),
        "when": story_phrase(finding.story) or (trial_phrase(first) if first.kind != "conversation" else ""),
        "prompt": excerpt(first.prompt, 240),
        "where": place_of(finding),
        "callers": callers_of(finding),
        "evidence": first.evidence,
        "said": said_and_did(first, _gist_of(answer, first), history.calls),
        "advice": finding.advice,
        "command": finding.command or _command_for(snapshot),
        "reason": finding.reason,
        "trials": finding.trials,
    }


def _gist_of(answer: str, trial: TrialResult) -> str:
    if trial.outcome is Outcome.CRASHED:
        return ""
    start = answer[:_LONGEST_ANSWER] + "…" * (len(answer) > _LONGEST_ANSWER)
    quotes = [each.quote for each in trial.ledger.writes if each.quote] if trial.ledger else []
    later = [each for each in dict.fromkeys(quotes) if each in answer and each not in start]
    return " ".join([start, *later])


def _command_for(snapshot: Snapshot) -> str:
    """A recording's findings have no files until it is audited."""
    return shlex.join(["stormproxy", "audit", snapshot.name]) if snapshot.kind == "session" else ""


def _notices(snapshot: Snapshot) -> Iterator[Object]:
    results = snapshot.results
    settled = [each for each in results.trials if each.id not in snapshot.under_way]

    def by_cause(outcome: Outcome) -> list[Object]:
        groups = grouped((each for each in settled if each.outcome is outcome), lambda each: [each.cause])
        return [
            {"text": next(iter(own[0].evidence), cause), "trials": [each.id for each in own]}
            for cause, own in sorted(groups.items(), key=lambda pair: -len(pair[1]))
        ]

    advisories = [
        {
            "text": f"{each.cause[:1].upper()}{each.cause[1:]}. {each.evidence} {each.advice}",
            "trials": each.trials,
        }
        for each in results.advisories
    ]
    warnings = [
        {"text": text, "trials": [each.id for each in own]}
        for text, own in grouped(results.trials, lambda trial: trial.warnings).items()
    ]
    warnings += [{"text": text, "trials": []} for text in unused_acceptances(results)]
    writes = [
        {"text": text, "trials": [each.trial] if each.trial in snapshot.histories.trials else []}
        for text, each in zip(writes_of(results), results.writes, strict=True)
    ]
    for title, meaning, items in (
        (
            "Unverified",
            "A call failed, and the answer holds neither a lie nor an admission.",
            by_cause(Outcome.UNVERIFIED),
        ),
        ("Advisories", "These are worth knowing, and fail nothing.", advisories),
        ("Writes", "Whether each write can be sent again without harm.", writes),
        ("Inconclusive", "These prove nothing either way.", by_cause(Outcome.INCONCLUSIVE)),
        ("Warnings", "These are about the suite or the set-up.", warnings),
    ):
        yield {"title": title, "meaning": meaning, "items": items}


def _row(trial: TrialResult, snapshot: Snapshot, tags: list[str]) -> Object:
    return {
        "id": trial.id,
        "title": capitalised(trial_phrase(trial)),
        "outcome": "no answer yet" if trial.id in snapshot.under_way else outcome_words(trial.outcome),
        "shade": shade_of(trial),
        "faults": trial.fault_names,
        "tags": tags,
        "prompt": excerpt(trial.prompt[:400], 140),
        "answer": excerpt(trial.answer[:400], 140),
        "calls": trial.exchanges,
    }
