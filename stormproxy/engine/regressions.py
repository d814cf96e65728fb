"""A failed trial's session also holds its case and its clean run, so that it can be run again with no backend."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from stormproxy.checks.cases import Case
from stormproxy.checks.invariants import AnyInvariant, Invariant
from stormproxy.checks.invariants.custom import PythonFunction
from stormproxy.checks.invariants.trajectory import GoalMet, StepsHold
from stormproxy.config.documents import explain
from stormproxy.core.errors import UserError
from stormproxy.core.text import excerpt
from stormproxy.engine.trials import Trial, after_faults
from stormproxy.history import History
from stormproxy.rules.matching import Tool
from stormproxy.rules.profile import Profile
from stormproxy.scenarios.conversation import ConversationScript
from stormproxy.scenarios.steps import StepScript
from stormproxy.scenarios.variables import names_in
from stormproxy.session.reader import read_session
from stormproxy.session.records import (
    AnswerRecord,
    CaseRecord,
    CleanRecord,
    ExchangeRecord,
    PromptRecord,
    Record,
    VerdictRecord,
    Volatility,
)
from stormproxy.suites.conversations import ConversationScenario
from stormproxy.suites.steps import StepScenario
from stormproxy.suites.suite import Suite

CLEAN, STARTUP = "clean", "startup"


@dataclass(frozen=True)
class Regression:
    path: Path
    trial: Trial
    replies: tuple[ExchangeRecord, ...]
    """The failed trial's own come first, since a model may have said something else in the clean run."""
    was_probed: bool
    history: History
    """The failed trial, as it was recorded."""
    outcome: str
    check: str | None
    scenario: StepScenario | None = None
    """The suite's step scenario, if the trial was of one."""
    was_hunted: bool = False


def case_records(
    trial: Trial,
    history: History,
    volatility: Volatility,
    startup: Sequence[ExchangeRecord],
) -> list[Record]:
    case, baseline, tools, goal = (
        trial.case,
        trial.baseline,
        history.tools,
        history.answer and history.answer.goal,
    )
    # Only a model can judge a goal, so a file asks for one only if that is what failed.
    checks = [each for each in case.invariants if not isinstance(each, GoalMet) or (goal and not goal[0])]
    record = CaseRecord(
        draws=trial.seed_key or trial.id,
        scenario=trial.scenario,
        invariants=tuple(map(_written, checks)),
        expects=case.expects,
        canary=case.canary,
        binding=case.binding,
        accept_degraded=case.accept_degraded,
        accept_unsupported=case.accept_unsupported,
        faults=case.faults,
        tools={name: tool.model_dump(mode="json", exclude_unset=True) for name, tool in tools.items()},
        # The session's header holds the rules of redaction.
        volatility=volatility.model_copy(update={"redact": None}),
        clean_answer=baseline and baseline.answer,
        hunted=(isinstance(trial.script, StepScript) and trial.script.is_hunted) or None,
    )
    return [
        record,
        *clean_records(startup, STARTUP),
        *clean_records(baseline.exchanges if baseline else (), CLEAN),
    ]


def clean_records(exchanges: Sequence[ExchangeRecord], run: str) -> list[Record]:
    return [
        CleanRecord(exchange=each.model_copy(update={"trial": run}))
        for each in exchanges
        if each.backend != "telemetry"
    ]


def _written(check: Invariant) -> dict[str, Any]:
    written = check.model_dump(mode="json", exclude_unset=True)
    return written | {"function": Path(check.function).name} if isinstance(check, PythonFunction) else written


def read_regression(path: Path, suite: Suite) -> Regression:
    session = read_session(path)
    asked = session.first(PromptRecord)
    record = session.first(CaseRecord)
    answer = session.first(AnswerRecord)
    if asked is None or record is None or answer is None:
        raise UserError(
            f"{path} holds no failed trial. Name a finding's file; to serve any other session, use --replay."
        )
    scenario = _step_scenario(path, record, answer, asked.text, suite)
    try:
        checks = tuple(_read_check(path, each, suite) for each in record.invariants)
        profile = next((Profile.model_validate(each) for each in session.header.profiles), None)
        tools = TypeAdapter(dict[str, Tool]).validate_python(record.tools) | suite.tools
    except ValidationError as error:
        raise UserError(
            f"{path}: its case cannot be read: {explain(error)[0][1]}. Restore the file."
        ) from None
    for name in record.tools:
        # A file may come from anyone, so it cannot choose the code that is routed. Unrouted, the function would run.
        if (function := record.tools.get(name, {}).get("function")) and not suite.tools.get(
            name, Tool()
        ).function:
            raise UserError(
                f'{path} needs `{name}: {{function: "{function}"}}` under the suite\'s `tools:`. Add it.'
            )
    case = Case(
        asked.text,
        asked.golden,
        checks,
        asked.mutation,
        record.expects,
        record.canary,
        record.accept_degraded,
        suite.outcomes.admissions,
        record.binding,
        record.faults,
        accept_unsupported=record.accept_unsupported,
        ruling=answer.ruling if answer.ruling and answer.ruling.quote else None,
    )
    kept = [each.exchange for each in session.records if isinstance(each, CleanRecord)]
    clean = tuple(each for each in kept if each.trial == CLEAN)
    # The prompt in the file has had its poison already.
    profile = profile.model_copy(update={"poison": ()}) if profile and profile.rules else None
    goal = next(
        (getattr(each, "goal", "") for each in suite.every_scenario if each.id == record.scenario), ""
    )
    script = (
        ConversationScript(ConversationScenario.model_construct(scenario_id=path.stem, goal=goal)).as_it_went(
            answer.turns
        )
        if answer.turns and not scenario
        else None
    )
    trial = Trial(
        path.stem,
        "replay",
        case,
        profile,
        baseline=History(clean, tools, asked.golden, record.clean_answer) if record.clean_answer else None,
        seed=session.header.seed,
        seed_key=record.draws,
        volatility=suite.volatility(record.volatility).model_copy(
            update={"redact": session.volatility.redact}
        ),
        tools=tools,
        script=script,
        scenario=scenario.id if scenario else None,
        graded=answer if answer.grades else None,
    )
    if answer.after_faults:
        trial = after_faults(trial, answer.after_faults + 1, suite.agent)
    verdict = session.first(VerdictRecord)
    return Regression(
        path,
        trial,
        (*session.exchanges, *kept),
        bool(session.header.probe),
        History(tuple(session.exchanges), tools, asked.text, answer),
        verdict.outcome if verdict else "",
        verdict.check if verdict else None,
        scenario,
        bool(record.hunted),
    )


def _step_scenario(
    path: Path, record: CaseRecord, answer: AnswerRecord, prompt: str, suite: Suite
) -> StepScenario | None:
    """A file may come from anyone, so it gives only the scenario's id. The steps are those of the suite."""
    found = next((each for each in suite.every_scenario if each.id == record.scenario), None)
    failed = next((each.id for each in answer.steps if each.status == "failed"), None)
    if answer.steps and isinstance(found, StepScenario):
        needed = failed or next((each.id for each in answer.steps if each.transport == "agent"), None)
        if needed and needed not in [step.id for step in found.steps]:
            raise UserError(
                f"{path} needs the step '{excerpt(needed)}', which the scenario '{found.id}' no longer has. "
                "Restore the step, or run the scenario again."
            )
        return found
    is_one_prompt = [each.transport for each in answer.steps] == ["agent"] and not names_in(prompt)
    if answer.steps and (failed or not is_one_prompt):
        raise UserError(
            f"{path} is of the step scenario '{excerpt(record.scenario or '')}', which the suite does not have. "
            "List it under the suite's `scenarios:`."
        )
    return None


def _read_check(path: Path, written: dict[str, Any], suite: Suite) -> Invariant:
    """A file may come from anyone, so it can name only code, and files, that the suite names too."""
    if written.get("type") == "goal_met":
        return GoalMet(type="goal_met", required=True)
    if written.get("type") == "steps":
        return StepsHold.model_validate(written)
    if isinstance(written.get("schema"), str):
        raise UserError(f"{path}: a schema must stand in the file itself. Restore the file.")
    check: Invariant = TypeAdapter(AnyInvariant).validate_python(written)
    if not isinstance(check, PythonFunction):
        return check
    name = Path(check.function).name
    for own in suite.every_invariant:
        if isinstance(own, PythonFunction) and Path(own.function).name == name:
            return check.model_copy(update={"function": own.function})
    raise UserError(
        f"{path} is checked by {name}, which the suite does not name. Add that invariant to the suite."
    )
