"""The tables of a run's figures: its contract, its pass rates and its costs."""

from collections.abc import Iterable, Iterator

from stormproxy.core.text import excerpt, percent
from stormproxy.reports.costs import amount
from stormproxy.reports.summary import interval
from stormproxy.results.format import Results
from stormproxy.wire.json_values import Object

_HELD = {True: "held", False: "broken", None: "not tested"}


def tables_of(results: Results) -> Iterator[Object]:
    if results.contract:
        rows = ((each.invariant, each.scenario, each.severity, _HELD[each.held]) for each in results.contract)
        yield _table("Contract", ("Invariant", "Scenario", "Severity", "Result"), rows)
    for name, rates in results.breakdown:
        if rates:
            yield _table(
                f"Pass rates {name.replace('_', ' ')}",
                (
                    name.removeprefix("by_").capitalize(),
                    "Passed",
                    "Failed",
                    "Inconclusive",
                    "Rate",
                    "95% interval",
                ),
                (
                    (
                        excerpt(label, 70),
                        each.passed,
                        each.failed,
                        each.inconclusive,
                        percent(each.rate),
                        interval(each),
                    )
                    for label, each in rates.items()
                ),
            )
    spending = results.spending
    for name, expenses in (
        (("fault", spending.by_fault), ("mutation", spending.by_mutation)) if spending else ()
    ):
        if expenses:
            units = f"{results.unit.capitalize()}s"
            yield _table(
                f"Cost by {name}",
                (name.capitalize(), units, "Cost", "For each finished job", "Against a clean run"),
                (
                    (
                        label,
                        each.trials,
                        amount(each.tokens, each.usd),
                        "-" if each.tokens_per_job is None else amount(each.tokens_per_job, each.usd_per_job),
                        "-" if each.multiple is None else f"{each.multiple:.1f}x",
                    )
                    for label, each in expenses.items()
                ),
            )


def _table(title: str, headings: Iterable[str], rows: Iterable[Iterable[object]]) -> Object:
    return {"title": title, "headings": list(headings), "rows": [list(map(str, row)) for row in rows]}
