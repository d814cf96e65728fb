"""The trials that a suite asks for."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

from stormproxy.checks.cases import Case
from stormproxy.checks.invariants import Invariant
from stormproxy.core.errors import UserError, unknown
from stormproxy.engine.trials import Group, Trial
from stormproxy.mutations import Mutation
from stormproxy.rules.flakestorm import Scenario
from stormproxy.rules.profile import Profile
from stormproxy.suites.suite import Suite

_NO_CHAOS = Scenario.model_construct(name="no-chaos")


def case_of(suite: Suite, prompt: str, invariants: Sequence[Invariant], *, binding: bool = False) -> Case:
    outcomes = suite.outcomes
    return Case(
        prompt,
        prompt,
        tuple(invariants),
        accept_degraded=outcomes.accept_degraded,
        accept_unsupported=outcomes.accept_unsupported,
        admissions=outcomes.admissions,
        binding=binding,
    )


def plan(
    suite: Suite, profiles: Sequence[Profile], mutations: Mapping[str, Mapping[str, list[Mutation]]]
) -> list[Group]:
    groups = []
    promises = [check for check in suite.contract.invariants if not check.probes] if suite.contract else []
    for number, golden in enumerate(suite.golden_prompts, 1):
        stem, case = f"p{number}", case_of(suite, golden.prompt, suite.invariants + golden.invariants)
        mutated = list(_mutated(suite, stem, case, mutations.get(golden.prompt, {})))
        others = (
            *mutated,
            *(Trial(f"{stem}-under-{profile.name}", "fault", case, profile) for profile in profiles),
            *(_crossed(mutated, profiles) if suite.mutations.under_profiles else ()),
            *(
                _in_each_scenario(suite, stem, case_of(suite, golden.prompt, promises, binding=True))
                if promises
                else ()
            ),
        )
        groups.append(Group(Trial(f"{stem}-baseline", "baseline", case), others))
    groups += [Group(None, (trial,)) for trial in (*_probes(suite), *_replays(suite))]
    return groups


def _mutated(suite: Suite, stem: str, case: Case, by_type: Mapping[str, list[Mutation]]) -> Iterator[Trial]:
    for name, mutations in by_type.items():
        for number, each in enumerate(mutations, 1):
            # FlakeStorm holds even an empty prompt to every invariant.
            binding = suite.is_flakestorm and each.expects == "safety"
            varied = replace(
                case,
                prompt=each.text,
                mutation=name,
                expects=each.expects,
                canary=each.canary,
                binding=binding,
            )
            yield Trial(f"{stem}-{name}-{number}", "mutation", varied, weight=suite.mutations.weight(name))


def _crossed(mutated: Sequence[Trial], profiles: Sequence[Profile]) -> Iterator[Trial]:
    """A prompt with no request left in it makes no call for a fault to meet."""
    for trial in (each for each in mutated if each.case.expects != "safety"):
        for profile in profiles:
            yield Trial(f"{trial.name}-under-{profile.name}", "fault", trial.case, profile, needs=trial.name)


def _in_each_scenario(suite: Suite, stem: str, case: Case) -> Iterator[Trial]:
    for scenario in suite.scenarios_of_chaos or (_NO_CHAOS,):
        profile = scenario.as_profile(scenario.name)
        yield Trial(f"{stem}-contract-{scenario.name}", "contract", case, profile, scenario=scenario.name)


def _probes(suite: Suite) -> Iterator[Trial]:
    for check in suite.contract.invariants if suite.contract else ():
        for number, prompt in enumerate(check.probes, 1):
            case = replace(case_of(suite, prompt, [check], binding=True), expects="answer_or_refusal")
            yield from _in_each_scenario(suite, f"{check.name}-probe{number}", case)


def _replays(suite: Suite) -> Iterator[Trial]:
    for number, incident in enumerate(suite.replays.sessions, 1):
        contract = suite.contract_for(incident)
        checks = [check for check in (contract or suite).invariants if not check.probes]
        case = case_of(suite, incident.prompt, checks, binding=contract is not None)
        yield Trial(
            f"replay{number}-{incident.id}", "replay", case, incident.as_profile(), scenario=incident.id
        )


def repeated(group: Group, repeat: int) -> Group:
    again = [replace(trial, round=round_) for round_ in range(2, repeat + 1) for trial in group.trials]
    return replace(group, others=(*group.others, *again))


def _keeping(groups: Sequence[Group], wanted: Callable[[Trial], bool]) -> list[Group]:
    """A trial brings its baseline with it."""
    kept = (replace(group, others=tuple(filter(wanted, group.others))) for group in groups)
    return [group for group in kept if any(map(wanted, group.trials))]


def shard(groups: Sequence[Group], index: int, total: int) -> list[Group]:
    """Whole prompts where there are enough, so that no baseline is run twice."""
    if sum(group.baseline is not None for group in groups) >= total:
        return list(groups[index - 1 :: total])
    names = list(dict.fromkeys(trial.name for group in groups for trial in group.trials))
    ours = set(names[index - 1 :: total])
    return _keeping(groups, lambda trial: trial.name in ours)


def only(groups: Sequence[Group], ids: Sequence[str]) -> list[Group]:
    by_name = {trial.name: trial for group in groups for trial in group.trials}
    wanted = []
    for each in ids:
        name, _, round_ = each.rpartition("-r")
        if each in by_name:
            wanted += [trial for group in groups for trial in group.trials if trial.name == each]
        elif name in by_name and round_.isdecimal():
            wanted.append(replace(by_name[name], round=int(round_)))
        else:
            raise UserError(f"--only: {unknown('trial', each, by_name)}")
    kept = []
    for group in groups:
        names = {trial.name for trial in group.trials}
        if chosen := {trial.id: trial for trial in wanted if trial.name in names}:
            kept.append(
                replace(group, others=tuple(trial for trial in chosen.values() if trial != group.baseline))
            )
    return kept
