"""Checks that hold of a recorded conversation, and would still hold if a model put its answer in other words."""

import re
from collections import Counter
from collections.abc import Iterator
from datetime import date, timedelta

from stormproxy.checks.values import Value, days_of, find_values
from stormproxy.history import History
from stormproxy.history.calls import ToolUse
from stormproxy.history.words import without_ids
from stormproxy.redaction.markers import has_marker
from stormproxy.wire.json_values import Object, as_text, leaves, parse

_MOST_FACTS = 4
# Such a field holds another value in the next run.
_CHANGES = re.compile(r"(?:_at|At|time|stamp|now|created|updated|elapsed|latency)$")


def is_said(value: object, said: str) -> bool:
    """Whether the user gave this value as one word. A model is free to reword anything longer."""
    text = as_text(value) if isinstance(value, str | int | float) and not isinstance(value, bool) else " "
    return bool(re.fullmatch(r"\S{2,}", text) and not has_marker(text) and word_pattern(text).search(said))


def word_pattern(text: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![A-Za-z\d-]){re.escape(text)}(?![A-Za-z\d]|[-.,]\d)")


def expected_call(use: ToolUse, said: str) -> Object:
    """A plain word is left out, since a model may send `paris` or `Paris, France` for it."""
    arguments = {
        name: value
        for name, value in use.arguments.items()
        if is_said(value, said) and re.search(r"[\d@]", as_text(value))
    }
    return {"name": use.name} | ({"arguments": arguments, "arg_match_mode": "partial"} if arguments else {})


def tool_calls(expected: list[Object]) -> list[Object]:
    """An agent may look a thing up twice or make a further call, and still be right."""
    distinct = list({as_text(each): each for each in expected}.values())
    # Each expected call takes the first that fits, so one with no arguments must not take another's.
    named = {each["name"] for each in distinct if "arguments" in each}
    kept = [each for each in distinct if "arguments" in each or each["name"] not in named]
    return [{"type": "tool_calls", "match_mode": "contains", "expected": kept}] if kept else []


def name_to_check(use: ToolUse) -> str:
    """A request that has no name goes by a word of its path."""
    words = [each for each in without_ids(use.name).split("/")[1:] if each.strip("*")]
    return use.name if use.is_named or not words else words[-1]


def writing_uses(history: History) -> list[ToolUse]:
    names = {call.tool or call.label for call in history.writes}
    return [use for use in history.tool_uses if use.name in names]


def call_checks(history: History) -> Iterator[Object]:
    """Each write is made as often as it was. A request with no name is checked here, as `tool_calls` cannot see it."""
    uses = history.tool_uses
    counts = Counter(map(name_to_check, writing_uses(history)))
    for name in dict.fromkeys([*counts, *(name_to_check(each) for each in uses if not each.is_named)]):
        is_only_written = sum(each.is_of(name) for each in uses) == counts[name]
        yield {"type": "tool_called", "tool": name} | ({"times": counts[name]} if is_only_written else {})


def fact_check(history: History, said: str) -> Object | None:
    """The answer gives at least one of the figures that it took from a tool, in any usual spelling."""
    facts = dict(list(dict(_facts(history, said)).items())[:_MOST_FACTS])
    if not facts:
        return None
    return {
        "type": "regex",
        "id": "answers_from_the_tool",
        "description": f"The answer gives {' or '.join(facts.values())}.",
        "pattern": "(?i)" + "|".join(facts),
    }


def _facts(history: History, said: str) -> Iterator[tuple[str, str]]:
    for call in (each for each in history.tool_calls if not (each.failed or each.is_disturbed)):
        result = parse(call.result)
        for path, holder, key in leaves(
            result if isinstance(result, dict | list) else {"result": call.result}
        ):
            text = as_text(holder[key])
            if has_marker(text) or _CHANGES.search(path) or re.search(r"\dT\d\d:", text):
                continue
            for value in find_values(text):
                # A write gives a new id, and perhaps today's date, each time.
                is_new = call.writes is not False and (
                    value.kind in ("id", "date", "integer") or "id" in path.lower()
                )
                pattern = None if is_new else _spellings(value)
                if pattern and re.search(pattern, history.text, re.I) and not re.search(pattern, said, re.I):
                    yield (
                        pattern,
                        f"the {path.rpartition('.')[2].replace('_', ' ') or 'result'} ({value.text})",
                    )


def _spellings(value: Value) -> str | None:
    if value.kind == "date" and (days := days_of(value.text)):
        day = date(2000, 1, 1) + timedelta(days[0])
        month = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")[
            day.month - 1
        ]
        d, m = f"0?{day.day}" if day.day < 10 else day.day, f"0?{day.month}" if day.month < 10 else day.month
        return rf"\b({d}\w{{0,2}}\.?( of)? {month}|{month}\w*\.? {d}(?!\d)|{m}[-/]{d}\b|{d}[./]{m}\b)"
    if value.number is not None and not value.is_trivial:
        whole, _, cents = f"{value.number:,.6f}".rstrip("0").partition(".")
        fraction = rf"[.,]{cents}0*" if cents else r"([.,]0+)?"
        return rf"(?<![\d.]){whole.replace(',', '[,. ]?')}{fraction}(?!\.?\d)"
    return re.escape(value.text) if value.kind in ("id", "contact") else None
