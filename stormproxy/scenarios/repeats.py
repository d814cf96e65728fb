"""Which steps of a scenario can be taken again while the agent is served from a recording."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from stormproxy.history import Call, Effect, History
from stormproxy.rules.matching import Tool
from stormproxy.scenarios.steps import RecordedFailure, StepScript
from stormproxy.session.records import StepRecord
from stormproxy.suites.steps import ScenarioStep, StepScenario
from stormproxy.wire.json_values import as_text, object_at, parse

_SEES_NO_WRITE = (
    "the agent's writes are served from the recording, so it could not see them. "
    "The built-in checks count those writes on the wire"
)


def why_not_hunted(scenario: StepScenario) -> str | None:
    if not scenario.agent_steps:
        return "it has no `agent` step, and only the agent meets faults"
    if any(step.profile for step in scenario.agent_steps):
        return "it names its own profile, so its steps may not hold without that fault"
    return None


def for_a_hunt(script: StepScript, clean: History, *, may_read: bool) -> tuple[StepScript, list[str]]:
    """The script for trials under faults, and for each check that it leaves out, the reason."""
    scenario = script.scenario
    checks = [each for step in scenario.steps for each in (step, *step.side_steps)]
    writer = next((each for each in (*checks, *scenario.cleanup) if each.may_write), None)
    if _held_writes(clean):
        why = _SEES_NO_WRITE
    elif writer:
        why = f"it may depend on step '{writer.id}', which may write and so is not repeated"
    else:
        why = "" if may_read else "this hunt sends nothing to the services"
    reasons = list(_reasons(scenario, checks, why))
    steps = _agent_steps(scenario) if why else scenario.steps
    kept = scenario.model_copy(update={"steps": steps, "cleanup": ()})
    recorded = _captures(clean) if why else {}
    return replace(script, scenario=kept, model=None, recorded=recorded, is_hunted=True), reasons


def _reasons(scenario: StepScenario, checks: list[ScenarioStep], why: str) -> Iterator[str]:
    first = checks.index(scenario.agent_steps[0])
    for at, step in enumerate(checks):
        if why and step.transport not in ("agent", "wait"):
            own = "it may write, and a hunt repeats no write" if step.may_write else why
            reason = "it comes before the agent's step, so no fault can change it" if at < first else own
            yield f"step '{step.id}' is taken only in the clean run: {reason}."
        elif step.is_judged:
            yield f"the `semantic` check of step '{step.id}' is made only in the clean run: it costs tokens."


def for_a_replay(script: StepScript, failed: History, *, was_hunted: bool) -> StepScript:
    """The services are used only if a step of theirs failed, and no write that they must see is held back."""
    scenario, taken = script.scenario, failed.answer.steps if failed.answer else ()
    last = next((each for each in taken if each.status == "failed"), None)
    # The file holds no replies for an agent's step that the failure cut off.
    known = {each.id for each in taken}
    unknown = (
        at for at, step in enumerate(scenario.steps) if step.transport == "agent" and step.id not in known
    )
    scenario = scenario.model_copy(update={"steps": scenario.steps[: next(unknown, None)]})
    blamed = next((step for step in scenario.steps if last and step.id == last.id), None)
    script = replace(script, scenario=scenario, recorded=_captures(failed), is_hunted=was_hunted)
    if not (last and blamed and blamed.is_judged):
        script = replace(script, model=None)
    is_of_a_service = last and blamed and _rests_on_a_service(blamed, last)
    if not scenario.agent_steps or (is_of_a_service and not _held_writes(failed)):
        return script
    stand_in = None
    if last and is_of_a_service:
        before = _effects(failed)
        tools: Mapping[str, Tool] = failed.tools
        stand_in = RecordedFailure(
            last, lambda exchanges: _effects(History(exchanges, tools, usual_writes=failed.writes)) == before
        )
    offline = scenario.model_copy(update={"steps": _agent_steps(scenario), "cleanup": ()})
    return replace(script, scenario=offline, failure=stand_in)


def _rests_on_a_service(step: ScenarioStep, record: StepRecord) -> bool:
    # An older file does not say which part of a step failed.
    return step.transport != "agent" or (bool(step.side_steps) and record.side_effect is not False)


def _agent_steps(scenario: StepScenario) -> tuple[ScenarioStep, ...]:
    return tuple(step.model_copy(update={"side_effects": None}) for step in scenario.agent_steps)


def _captures(history: History) -> dict[str, Any]:
    steps = history.answer.steps if history.answer else ()
    return {name: value for step in steps for name, value in object_at(parse(step.captured or "")).items()}


def _held_writes(history: History) -> list[Call]:
    """The calls that may write and that pass the proxy, which answers them from a recording."""
    return [call for call in history.tool_calls if call.writes is not False and call.exchange]


def _effects(history: History) -> Counter[tuple[str, str, int]]:
    """The writes that may have landed, each with the number of earlier ones that had its idempotency key."""
    landed = [call for call in _held_writes(history) if call.took_effect is not Effect.NO]
    return Counter(
        (
            call.label,
            as_text(call.arguments),
            sum(bool(call.idempotency_keys & each.idempotency_keys) for each in landed[:at]),
        )
        for at, call in enumerate(landed)
    )
