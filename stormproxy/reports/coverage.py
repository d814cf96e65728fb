"""What a hunt tried, what it left out and what it spent, in sentences."""

from collections import Counter
from collections.abc import Iterator, Sequence

from stormproxy.core.text import plural
from stormproxy.reports.costs import dollars
from stormproxy.reports.phrases import callee, few
from stormproxy.results.format import Cost, Coverage


def coverage_remarks(coverage: Coverage, cost: Cost, inconclusive: int) -> Iterator[str]:
    yield _calls(coverage.calls)
    trials = plural(coverage.singles_tried, "trial")
    done = coverage.singles_tried + coverage.singles_implied
    yield (
        f"It covered {done} of {plural(coverage.singles, 'single fault')} in {trials}. "
        "That counts each fault twice: as one that passes, and as one that lasts."
    )
    if coverage.deeper:
        reached = _callees(coverage.recovery_calls)
        yield (
            f"It tried {coverage.deeper_tried} of {plural(coverage.deeper, 'pair')}, in which a second fault follows "
            "one that the agent survived."
            + f" The second may strike its retries and fallbacks, which go to {reached}"
            * bool(coverage.recovery_calls)
            + " A larger --budget tries the rest." * (coverage.deeper_tried < coverage.deeper)
        )
    if coverage.alike:
        yield (
            f"In {plural(coverage.alike, 'trial')} the agent told the model the same as under another fault, "
            "so the model was not asked again. --exhaustive asks it."
        )
    if coverage.left_out:
        yield f"It was told to leave out {plural(len(coverage.left_out), 'fault')}: {few(coverage.left_out, 3)}"
    if inconclusive:
        capped = f", {coverage.beyond_tokens} of them for want of --max-live-tokens" * bool(
            coverage.beyond_tokens
        )
        yield f"{plural(inconclusive, 'trial')} proved nothing either way{capped}."
    yield "A hunt does not try most other pairs of faults, or three faults together."
    live = _spent(cost.live_model_calls, cost.live_tokens, cost.live_usd, cost.live_tool_calls)
    saved = _spent(cost.saved_model_calls, cost.saved_tokens, cost.saved_usd, cost.saved_tool_calls)
    yield f"The real backends got {live}. Recordings answered {saved}."


def _calls(calls: Sequence[str]) -> str:
    """Each is a prompt's id and a call's label."""
    if not calls:
        return "The hunt tried faults at no call."
    prompts, _, labels = zip(*(each.partition(": ") for each in calls), strict=True)
    where = f"{plural(len(calls), 'call')} of {plural(len(set(prompts)), 'prompt')}"
    return f"The hunt aimed at {where}: {_callees(labels)}"


def _callees(labels: Sequence[str]) -> str:
    counts = Counter(map(callee, labels))
    return few([name if count == 1 else f"{name} ({count} calls)" for name, count in counts.items()])


def _spent(model_calls: int, tokens: int, usd: float, tool_calls: int) -> str:
    price = f", {dollars(usd)}" if usd else ""
    counted = f" ({tokens:,} tokens{price})" if tokens else ""
    return f"{plural(model_calls, 'model call')}{counted} and {plural(tool_calls, 'tool call')}"
