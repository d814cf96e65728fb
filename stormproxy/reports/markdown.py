"""A comment for a pull request."""

import re

from stormproxy.core.text import excerpt, percent, plural
from stormproxy.reports.summary import extent, notices, place_of, remarks, score_rows, warned
from stormproxy.results.format import Results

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
    lines += [f"| | Score | {results.unit.capitalize()}s |", "|---|--:|---|"]
    lines += [f"| {label} | {percent(share)} | {words} |" for label, share, words in score_rows(results)]
    lines += [
        "",
        *(f"- {as_code(line, 600)}" for line in (*results.gaps, *results.notes, *remarks(results))[:20]),
        *(f"- {label}: {as_code(line, 400)}" for label, texts in notices(results).items() for line in texts),
    ]
    trials = {trial.id: trial for trial in results.trials}
    for finding in results.findings[:_MOST_FINDINGS]:
        first = trials[finding.trials[0]]
        lines += [
            "",
            f"### {finding.outcome}: {as_code(finding.cause)} ({extent(finding, results.unit)})",
            "",
        ]
        lines += [
            *([f"- Where: {as_code(place)}"] if (place := place_of(finding)) else []),
            f"- Prompt: {as_code(first.prompt, 200)}",
            *(f"- {as_code(line)}" for line in first.evidence[:3]),
        ]
        lines += [
            f"- Fix: {finding.advice}",
            *([f"- Reproduce: {as_code(finding.command, 600)}"] if finding.command else []),
        ]
    if (more := len(results.findings) - _MOST_FINDINGS) > 0:
        lines += ["", f"The HTML report has {plural(more, 'more finding')}."]
    lines += [
        "",
        f"Seed {results.seed}; {plural(len(results.trials), results.unit)} in {results.seconds:.0f} s.",
        "",
    ]
    return "\n".join(lines).encode()
