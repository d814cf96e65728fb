"""A step scenario, from its first step to its clean-up."""

from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from typing import Any

from stormproxy.agents import Answer
from stormproxy.core.errors import ProxyError
from stormproxy.core.text import excerpt, plural
from stormproxy.llm.client import ModelClient
from stormproxy.redaction.markers import REDACTED
from stormproxy.redaction.secret_names import is_secret_field
from stormproxy.rules.profile import Profile
from stormproxy.scenarios.base import AgentSession, ScriptResult
from stormproxy.scenarios.expectations import MISSING, StepResult, first_at, shortfalls, unexpected_breakdown
from stormproxy.scenarios.transports import Services, Transports
from stormproxy.scenarios.variables import CannotRun, Variables, names_in
from stormproxy.session.records import ExchangeRecord, StepRecord, Turn, timestamp
from stormproxy.suites.steps import Expectations, ScenarioStep, StepScenario
from stormproxy.wire.json_values import as_text, object_at, parse


@dataclass(frozen=True)
class RecordedFailure:
    """Stands in for a failed step that a replay cannot take, because the service never sees the agent's writes."""

    record: StepRecord
    has_the_same_writes: Callable[[tuple[ExchangeRecord, ...]], bool]

    def after(self, exchanges: tuple[ExchangeRecord, ...]) -> StepRecord:
        if self.has_the_same_writes(exchanges):
            detail = f"{self.record.detail} (as recorded, since the agent still makes the same writes)"
            return self.record.model_copy(update={"detail": detail})
        why = "the agent's writes have changed, and only the services can judge them. Add --allow-writes"
        return self.record.model_copy(update={"status": "unknown", "detail": why})


@dataclass(frozen=True)
class StepScript:
    scenario: StepScenario
    services: Services
    variables: Mapping[str, Any]
    model: ModelClient | None = None
    recorded: Mapping[str, Any] = field(default_factory=dict)
    """An earlier run's captures. They may come from anyone's file, so only the agent's steps see them."""
    failure: RecordedFailure | None = None
    is_hunted: bool = False
    """The agent's steps share one set of rules, which count calls across them."""

    @property
    def known_values(self) -> dict[str, Any]:
        """The values that the steps have before any capture."""
        return {**self.variables, **{name: values[0] for name, values in self.scenario.parameters.items()}}

    @property
    def prompts(self) -> list[str]:
        """What the agent is asked. A prompt that needs a capture which is not known yet stays as it was written."""
        variables = Variables({**self.known_values, **self.recorded})
        written = (step.prompt or "" for step in self.scenario.agent_steps)
        return [variables.text(each) if names_in(each) <= set(variables.values) else each for each in written]

    async def play(self, session: AgentSession, profile: Profile | None) -> ScriptResult:
        variables, asked = Variables(self.known_values), self.scenario.agent_steps
        records: list[StepRecord] = []
        async with Transports(self.services, variables) as transports:
            has_own = any(step.profile for step in asked)
            runner = _StepRunner(self, session, None if has_own else profile, transports, variables)
            try:
                async with (
                    session.under(profile, len(self.scenario.steps)) if self.is_hunted else nullcontext()
                ):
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
        if self.failure and all(each.status == "passed" for each in records):
            records.append(self.failure.after(session.exchanges))
        if self.recorded and records:
            # The trial's own file needs them too, if it is to be replayed.
            records[0] = records[0].model_copy(update={"captured": as_text(self.recorded)})
        answer = runner.answer or Answer(
            "answered", f"{plural(len(records), 'step')} of {len(self.scenario.steps)} run."
        )
        details: dict[str, Any] = {"steps": [each.as_json() for each in records]}
        if self.is_hunted and len(runner.turns) > 1:
            # A hunt judges the calls of every step, so it needs every answer, each beside its own calls.
            answer = replace(answer, text="\n".join(turn.agent for turn in runner.turns))
            details["turns"] = [turn.as_json() for turn in runner.turns]
        return ScriptResult(answer, runner.seconds, details, tuple(runner.warnings))


class _StepRunner:
    def __init__(
        self,
        script: StepScript,
        session: AgentSession,
        profile: Profile | None,
        transports: Transports,
        variables: Variables,
    ) -> None:
        self.answer: Answer | None = None
        self.turns: list[Turn] = []
        self.seconds = 0.0
        self.warnings: list[str] = []
        self._script = script
        self._session = session
        self._profile = profile
        self._transports = transports
        self._variables = variables
        self._model = script.model

    async def take(self, step: ScenarioStep) -> StepRecord:
        self._variables.values["step_start_time"] = timestamp()
        effects: list[str] = []
        try:
            result = await self._carry_out(step)
            problems = list(shortfalls(step.expect, result, self._variables_for(step)))
            if not problems:
                self._capture(step, result)
                problems = (effects := await self._side_effects(step)) or await self._judged(step, result)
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
            id=step.id,
            transport=step.transport,
            status="failed" if problems else "passed",
            detail=detail,
            captured=None if problems else self._captured_for_the_agent(step),
            side_effect=bool(effects) if problems else None,
        )

    def _variables_for(self, step: ScenarioStep) -> Variables:
        is_asked = step.transport == "agent"
        return Variables({**self._variables.values, **self._script.recorded}) if is_asked else self._variables

    def _captured_for_the_agent(self, step: ScenarioStep) -> str | None:
        """The captures of a service's step that the agent's steps need when that step is not taken again."""
        asked = self._script.scenario.agent_steps
        needed = names_in(" ".join(f"{each.prompt} {each.expect}" for each in asked))
        values = {
            name: REDACTED if is_secret_field(path.rpartition(".")[2]) else self._variables.values[name]
            for name, path in step.capture.items()
            if name in needed and name in self._variables.values
        }
        return as_text(values) if values and step.transport != "agent" else None

    async def _carry_out(self, step: ScenarioStep) -> StepResult:
        if step.transport != "agent":
            return await self._transports.carry_out(step)
        prompt, profile = self._variables_for(step).text(step.prompt or ""), step.profile or self._profile
        async with nullcontext() if self._script.is_hunted else self._session.under(profile):
            answer, seconds = await self._session.ask(prompt)
        self.turns.append(Turn(user=prompt, agent=answer.text, seconds=round(seconds, 4), time=timestamp()))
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
        for check in step.side_steps:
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
        if not step.is_judged or self._script.is_hunted:
            return []
        criteria = (step.semantic and step.semantic.criteria) or "The reply is sensible."
        verdict = self._model and await self._model.judge(
            f"Does the reply meet this? {criteria}", as_text(result.body)
        )
        if not verdict:
            self.warnings.append(f"No model judged the `semantic` check of step '{step.id}'.")
        return [f"the model found that {verdict[1]}"] if verdict and not verdict[0] else []
