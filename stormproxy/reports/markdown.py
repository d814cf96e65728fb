"""A comment for a pull request."""

import re
from collections.abc import Iterator

from stormproxy.core.text import excerpt, percent, plural
from stormproxy.reports.phrases import finding_sentence
from stormproxy.reports.summary import extent, notices, occasion_of, place_of, remarks, score_rows, warned
from stormproxy.results.format import Finding, Results, TrialResult

_MARKS = {"pass": "✅", "fail": "❌", "inconclusive": "⚠️"}
# GitHub refuses a comment of more than 65,536 characters.
_MOST_FINDINGS = 20


def as_code(text: str, limit: int = 300) -> str:
    """In a code span, users' text cannot become markup, a link or a mention."""
    text = excerpt(text, limit)
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}"


def markdown(results: Results) -> bytes:
    score = "" if results.score is None else f", score {percent(results.score)}"
    caveat = warned(results) and f", {warned(results)}"
    lines = [f"## {_MARKS[results.verdict]} stormproxy: {results.verdict}{score}{caveat}", ""]
    trials = {trial.id: trial for trial in results.trials}
    for number, finding in enumerate(results.findings[:_MOST_FINDINGS], 1):
        lines += [*_finding_lines(number, finding, trials[finding.trials[0]], results.unit), ""]
    if (more := len(results.findings) - _MOST_FINDINGS) > 0:
        lines += [f"The HTML report has {plural(more, 'more finding')}.", ""]
    lines += ["### Scores and coverage", "", f"| | Score | {results.unit.capitalize()}s |", "|---|--:|---|"]
    lines += [f"| {label} | {percent(share)} | {words} |" for label, share, words in score_rows(results)]
    lines += [
        "",
        *(f"- {label}: {as_code(line, 400)}" for label, texts in notices(results).items() for line in texts),
        *(f"- {as_code(line, 600)}" for line in (*results.gaps, *results.notes, *remarks(results))[:20]),
    ]
    lines += [
        "",
        f"Seed {results.seed}; {plural(len(results.trials), results.unit)} in {results.seconds:.0f} s.",
        "",
    ]
    return "\n".join(lines).encode()


def _finding_lines(number: int, finding: Finding, first: TrialResult, unit: str) -> Iterator[str]:
    yield from (f"### {number}. {as_code(finding_sentence(finding))}", "", f"({extent(finding, unit)})", "")
    if place := place_of(finding):
        yield f"- Where: {as_code(place)}"
    yield f"- When: {as_code(occasion_of(finding, first), 200)}"
    yield f"- Prompt: {as_code(first.prompt, 200)}"
    yield from (f"- Evidence: {as_code(line)}" for line in first.evidence[:3])
    yield f"- Fix: {finding.advice}"
    if finding.command:
        yield f"- Reproduce: {as_code(finding.command, 600)}"
