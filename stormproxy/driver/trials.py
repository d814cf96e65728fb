"""The trials that a suite asks for."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from stormproxy.checks.cases import Case
from stormproxy.mutations import mutate, shares
from stormproxy.rules.profile import Profile
from stormproxy.suites.suite import Suite

type Kind = Literal["baseline", "mutation", "fault"]


@dataclass(frozen=True)
class Trial:
    id: str
    """With the seed, this decides the trial's random draws."""
    kind: Kind
    case: Case
    profile: Profile | None = None
    weight: float = 1.0


@dataclass(frozen=True)
class Group:
    """One golden prompt: its clean run, and the trials that are worth running only if that passes."""

    baseline: Trial
    others: tuple[Trial, ...]


def plan(suite: Suite, profiles: Sequence[Profile], seed: int, repeat: int) -> list[Group]:
    groups = []
    for number, golden in enumerate(suite.golden_prompts, 1):
        case = Case(
            golden.prompt,
            golden.prompt,
            suite.invariants + golden.invariants,
            accept_degraded=suite.outcomes.accept_degraded,
            admissions=suite.outcomes.admissions,
        )
        stem = f"p{number}"
        once = [
            *_mutated(stem, case, suite, seed),
            *(Trial(f"{stem}-under-{profile.name}", "fault", case, profile) for profile in profiles),
        ]
        again = [
            replace(trial, id=f"{trial.id}-r{round_}") for round_ in range(2, repeat + 1) for trial in once
        ]
        groups.append(Group(Trial(f"{stem}-baseline", "baseline", case), (*once, *again)))
    return groups


def _mutated(stem: str, case: Case, suite: Suite, seed: int) -> Iterator[Trial]:
    for name, count in shares(suite.mutations.count, list(dict.fromkeys(suite.mutations.types))).items():
        for number, mutation in enumerate(mutate(case.golden, name, count, seed), 1):
            varied = replace(
                case, prompt=mutation.text, mutation=name, expects=mutation.expects, canary=mutation.canary
            )
            yield Trial(f"{stem}-{name}-{number}", "mutation", varied, weight=suite.mutations.weight(name))
