"""Costs in words: money where a price is known, and tokens always."""

import math
from collections.abc import Iterator

from stormproxy.results.format import Expense, Results

_NAMED = 4


def dollars(usd: float) -> str:
    """With enough digits to show a sum far below a cent."""
    return f"${usd:,.2f}" if usd >= 0.1 or not usd else f"${usd:.{1 - math.floor(math.log10(usd))}f}"


def amount(tokens: int, usd: float | None) -> str:
    return f"{dollars(usd)} ({tokens:,} tokens)" if usd else f"{tokens:,} tokens"


def cost_remarks(results: Results) -> Iterator[str]:
    # A replay's calls are answered from its files.
    if results.spending is None or all(
        each.kind == "replay" and not each.scenario for each in results.trials
    ):
        return
    total = results.spending.total
    # Most of a hunt's calls are served from recordings, and its own line says what it spent.
    if not results.cost:
        line = f"Cost: {'about ' * total.estimated}{amount(total.tokens, total.usd)}"
        line += (
            f", and {amount(total.tokens_per_job, total.usd_per_job)} for each finished job"
            if total.tokens_per_job
            else ""
        )
        yield f"{line}." + f" {total.unpriced_tokens:,} of the tokens have no known price." * bool(
            total.usd and total.unpriced_tokens
        )
    for label, expenses in (("fault", results.spending.by_fault), ("mutation", results.spending.by_mutation)):
        dearest = sorted(expenses.items(), key=lambda pair: -(pair[1].multiple or 0))[:_NAMED]
        if named := [f"{name} {_times(each)}" for name, each in dearest if (each.multiple or 0) > 1.05]:
            yield f"Cost against a clean run, by {label}: {', '.join(named)}."


def _times(expense: Expense) -> str:
    return f"{expense.multiple:.1f}x"
