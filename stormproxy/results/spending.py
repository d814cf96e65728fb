"""What trials cost, and how much a fault or a mutation multiplies that."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from stormproxy.checks.base import Outcome
from stormproxy.results.format import Expense, Spending, TrialResult
from stormproxy.results.scoring import grouped


def spending_of(trials: Sequence[TrialResult]) -> Spending | None:
    """None if no model was seen."""
    if not any(trial.spend.tokens for trial in trials):
        return None
    baselines = grouped(trials, lambda trial: [trial.golden] * (trial.kind == "baseline"))

    def by(keys: Callable[[TrialResult], Iterable[str | None]]) -> dict[str, Expense]:
        return {key: _expense(members, baselines) for key, members in grouped(trials, keys).items()}

    return Spending(
        total=_expense(trials, baselines),
        by_mutation=by(lambda trial: [] if trial.faults else [trial.mutation]),
        by_fault=by(lambda trial: trial.fault_names),
    )


def _expense(trials: Sequence[TrialResult], baselines: Mapping[str, list[TrialResult]]) -> Expense:
    tokens, unpriced = (
        sum(getattr(each.spend, name) for each in trials) for name in ("tokens", "unpriced_tokens")
    )
    usd = round(sum(each.spend.usd for each in trials), 8) if unpriced < tokens else None
    finished = sum(each.outcome is Outcome.PASSED for each in trials)
    return Expense(
        trials=len(trials),
        tokens=tokens,
        usd=usd,
        unpriced_tokens=unpriced,
        estimated=any(each.spend.estimated for each in trials),
        finished_jobs=finished,
        tokens_per_job=round(tokens / finished) if finished else None,
        usd_per_job=round(usd / finished, 8) if finished and usd is not None else None,
        multiple=_multiple([each for each in trials if each.golden in baselines], baselines),
    )


def _multiple(trials: Sequence[TrialResult], baselines: Mapping[str, list[TrialResult]]) -> float | None:
    """Money is compared if every token has a price, and tokens are otherwise."""
    clean = [baselines[each.golden] for each in trials]
    has_prices = not any(each.spend.unpriced_tokens for own in (trials, *clean) for each in own)

    def total(own: Sequence[TrialResult]) -> float:
        return sum(each.spend.usd if has_prices else each.spend.tokens for each in own)

    usual = sum(total(own) / len(own) for own in clean)
    return round(total(trials) / usual, 2) if usual else None
