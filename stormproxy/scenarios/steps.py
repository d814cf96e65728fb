"""A step scenario, from its first step to its clean-up."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from stormproxy.agents import Answer
from stormproxy.core.errors import ProxyError
from stormproxy.core.text import excerpt, plural
from stormproxy.llm.client import ModelClient
from stormproxy.rules.profile import Profile
from stormproxy.scenarios.base import AgentSession, ScriptResult
from stormproxy.scenarios.expectations import MISSING, StepResult, first_at, shortfalls, unexpected_breakdown
from stormproxy.scenarios.transports import Services, Transports
from stormproxy.scenarios.variables import CannotRun, Variables
from stormproxy.session.records import StepRecord, timestamp
from stormproxy.suites.steps import Expectations, ScenarioStep, StepScenario
from stormproxy.wire.json_values import as_text, object_at, parse


@dataclass(frozen=True)
class StepScript:
    scenario: StepScenario
    services: Services
    variables: Mapping[str, Any]
    model: ModelClient | None = None

    async def play(self, session: AgentSession, profile: Profile | None) -> ScriptResult:
        variables = Variables(
            {**self.variables, **{name: values[0] for name, values in self.scenario.parameters.items()}}
        )
        records: list[StepRecord] = []
        async with Transports(self.services, variables) as transports:
            has_own = any(step.profile for step in self.scenario.agent_steps)
            runner = _StepRunner(session, None if has_own else profile, transports, variables, self.model)
            try:
                for step in self.scenario.steps:
                    records.append(await runner.take(step))
                    if records[-1].status != "passed":
                        break
            finally:
                for step in self.scenario.cleanup:
                    if (record := await runner.take(step)).status != "passed":
                        runner.warnings.append(
                            f"The clean-up step '{step.id}' did not work: {record.detail}."
                        )
        answer = runner.answer or Answer(
            "answered", f"{plural(len(records), 'step')} of {len(self.scenario.steps)} run."
        )
        return ScriptResult(
            answer, runner.seconds, {"steps": [each.as_json() for each in records]}, tuple(runner.warnings)
        )


class _StepRunner:
    def __init__(
        self,
        session: AgentSession,
        profile: Profile | None,
        transports: Transports,
        variables: Variables,
        model: ModelClient | None,
    ) -> None:
        self.answer: Answer | None = None
        self.seconds = 0.0
        self.warnings: list[str] = []
        self._session = session
        self._profile = profile
        self._transports = transports
        self._variables = variables
        self._model = model

    async def take(self, step: ScenarioStep) -> StepRecord:
        self._variables.values["step_start_time"] = timestamp()
        try:
            result = await self._carry_out(step)
            problems = list(shortfalls(step.expect, result, self._variables))
            if not problems:
                self._capture(step, result)
                problems = await self._side_effects(step) or await self._judged(step, result)
        except CannotRun as why:
            return StepRecord(id=step.id, transport=step.transport, status="unknown", detail=str(why))
        except ProxyError:
            raise
        except Exception as error:
            why_not = (
                f"no reply came in {step.timeout_seconds:g} s"
                if isinstance(error, TimeoutError)
                else f"it failed: {error!r}"
            )
            return StepRecord(
                id=step.id, transport=step.transport, status="failed", detail=excerpt(why_not, 300)
            )
        reply = excerpt(as_text(result.body if result.rows is None else result.rows), 200)
        detail = "; ".join([*problems, f"the reply was {reply}"])
        return StepRecord(
            id=step.id, transport=step.transport, status="failed" if problems else "passed", detail=detail
        )

    async def _carry_out(self, step: ScenarioStep) -> StepResult:
        if step.transport != "agent":
            return await self._transports.carry_out(step)
        async with self._session.under(step.profile or self._profile):
            answer, seconds = await self._session.ask(self._variables.text(step.prompt or ""))
        self.answer, self.seconds = answer, max(self.seconds, seconds)
        if answer.ended not in ("answered", "declined"):
            raise CannotRun(f"the agent gave no answer ({answer.ended})")
        return StepResult({"answer": answer.text} | object_at(parse(answer.text)), truncated=answer.truncated)

    def _capture(self, step: ScenarioStep, result: StepResult) -> None:
        for name, path in step.capture.items():
            self._variables.values.pop(name, None)
            if (value := first_at(path, result.body)) is not MISSING:
                self._variables.values[name] = value
            else:
                self.warnings.append(f"Step '{step.id}' found nothing at {path}, for `{name}`.")

    async def _side_effects(self, step: ScenarioStep) -> list[str]:
        effects, problems = step.side_effects, []
        for check in effects.verify + effects.prohibit if effects else ():
            result = await self._transports.carry_out(check)
            missed = list(shortfalls(check.expect, result, self._variables))
            if effects and check in effects.verify:
                problems += [f"for the side effect '{check.id}', {each}" for each in missed]
            elif not missed:
                problems.append(f"the prohibited side effect '{check.id}' happened")
            elif breakdown := unexpected_breakdown(Expectations(), result):
                raise CannotRun(f"the check '{check.id}' proves nothing, since {breakdown}")
        return problems

    async def _judged(self, step: ScenarioStep, result: StepResult) -> list[str]:
        if not (step.use_llm_judgment or (step.semantic and step.semantic.judge)):
            return []
        criteria = (step.semantic and step.semantic.criteria) or "The reply is sensible."
        verdict = self._model and await self._model.judge(
            f"Does the reply meet this? {criteria}", as_text(result.body)
        )
        if not verdict:
            self.warnings.append(f"No model judged the `semantic` check of step '{step.id}'.")
        return [f"the model found that {verdict[1]}"] if verdict and not verdict[0] else []
