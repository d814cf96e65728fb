"""A suite's conversations and step scenarios, as trials."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from stormproxy.checks.invariants import Invariant
from stormproxy.checks.invariants.trajectory import GoalMet, StepsHold
from stormproxy.engine.options import ProxyOptions
from stormproxy.engine.planning import case_of
from stormproxy.engine.trials import Group, Trial
from stormproxy.llm.client import ModelClient
from stormproxy.network.state import StateDir
from stormproxy.rules.profile import Profile
from stormproxy.scenarios.conversation import ConversationScript
from stormproxy.scenarios.steps import StepScript
from stormproxy.scenarios.transports import Services
from stormproxy.suites.conversations import ConversationScenario
from stormproxy.suites.scenario_files import AnyScenario
from stormproxy.suites.steps import StepScenario
from stormproxy.suites.suite import Suite


@dataclass(frozen=True)
class Selection:
    categories: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    priorities: tuple[int, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.categories or self.tags or self.priorities)

    def takes(self, scenario: AnyScenario) -> bool:
        def among(wanted: Sequence[str], *names: str) -> bool:
            return not wanted or not {each.lower() for each in wanted}.isdisjoint(map(str.lower, names))

        ranked = not self.priorities or scenario.priority in self.priorities
        return ranked and among(self.categories, scenario.category) and among(self.tags, *scenario.tags)


class ScenarioResources:
    """What a suite's scripts need beside the agent: its model, and its services."""

    def __init__(self, suite: Suite, proxy_options: ProxyOptions) -> None:
        state = StateDir(proxy_options.state_dir)
        needs_roots = suite.model or suite.every_scenario
        roots = (
            str(state.upstream_roots(os.environ, proxy_options.upstream_ca or suite.advanced.upstream_ca))
            if needs_roots
            else ""
        )
        self.model = ModelClient(suite.model, state, roots) if suite.model else None
        self.services = Services(suite.services, suite.folder, roots)
        self._suite = suite

    async def aclose(self) -> None:
        if self.model:
            await self.model.close()

    def groups(self, profiles: Sequence[Profile], selection: Selection) -> Iterator[Group]:
        for scenario in filter(selection.takes, self._suite.every_scenario):
            trial = self.trial_of(scenario)
            # Only the agent's traffic can meet a fault, and a step that names its own has said which.
            if trial.kind == "scenario":
                yield Group(None, (trial,))
            else:
                others = (
                    replace(trial, name=f"{scenario.id}-under-{each.name}", kind="fault", profile=each)
                    for each in profiles
                )
                yield Group(replace(trial, name=f"{scenario.id}-baseline"), tuple(others))

    def trial_of(self, scenario: AnyScenario) -> Trial:
        return self._talk(scenario) if isinstance(scenario, ConversationScenario) else self._walk(scenario)

    def _talk(self, conversation: ConversationScenario) -> Trial:
        judged = (GoalMet(type="goal_met"),) if self.model and conversation.goal else ()
        case = case_of(
            self._suite, conversation.opening, self._suite.invariants + conversation.checks + judged
        )
        script = ConversationScript(conversation, self.model)
        return Trial(
            conversation.id,
            "scenario" if conversation.profile else "baseline",
            replace(case, needs_a_check=True),
            conversation.profile,
            scenario=conversation.id,
            script=script,
        )

    def _walk(self, scenario: StepScenario) -> Trial:
        suite, asked = self._suite, scenario.agent_steps
        profile = next((step.profile for step in asked if step.profile), None)
        is_alone = profile is not None or not asked
        checks: list[Invariant] = list(suite.invariants) if asked else []
        checks += [StepsHold(type="steps", id=scenario.id)]
        script = StepScript(scenario, self.services, suite.variables, self.model)
        prompt = script.prompts[0] if asked else scenario.name or scenario.id
        expects_nothing = len(checks) == 1 and not any(step.expects_something for step in scenario.steps)
        case = replace(case_of(suite, prompt, checks, binding=is_alone), checks_nothing=expects_nothing)
        return Trial(
            scenario.id,
            "scenario" if is_alone else "baseline",
            case,
            profile,
            scenario=scenario.id,
            script=script,
        )
