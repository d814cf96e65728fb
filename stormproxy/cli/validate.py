"""`stormproxy validate`."""

from pathlib import Path
from typing import Annotated

import typer

from stormproxy.core.errors import UserError
from stormproxy.core.text import plural, printable


def validate(files: Annotated[list[Path], typer.Argument(metavar="FILE...", show_default=False)]) -> None:
    """Check profiles, suites, scenarios, plans and sessions without running them."""
    problems = []
    for path in files:
        try:
            summary, warnings = _check(path)
        except UserError as error:
            problems.append(str(error))
        else:
            print(printable(f"{path}: {summary}"))
            for warning in warnings:
                print(f"  warning: {printable(warning)}")
    if problems:
        raise UserError("\n".join(problems))


def _check(path: Path) -> tuple[str, list[str]]:
    from stormproxy.config.documents import Document, fold
    from stormproxy.rules.loading import read_profile
    from stormproxy.session.reader import is_session, read_session
    from stormproxy.suites.contracts import Incident, read_contract
    from stormproxy.suites.loading import read_suite
    from stormproxy.suites.plans import read_plan
    from stormproxy.suites.scenario_files import Scenarios
    from stormproxy.triage.policy import State

    if is_session(path):
        session = read_session(path)
        return f"a valid session, with {plural(len(session.exchanges), 'exchange')}", session.warnings
    document, scenarios = Document(path, list_as="items"), Scenarios()
    keys = set(map(fold, document.data))
    if {"stages", "abort_if"} & keys:
        return (
            f"a valid game day plan, with {plural(len(read_plan(document).stages), 'stage')}",
            document.notes,
        )
    if scenarios.read(document):
        kind = (
            "descriptor"
            if scenarios.descriptor
            else "file of conversations"
            if "scenarios" in keys
            else "file of step scenarios"
        )
        return f"a valid {kind}, with {plural(len(scenarios.found), 'scenario')}", scenarios.notes
    if "trace_summary" in keys:
        return f"a valid state, with {plural(document.read(State).trace_summary.steps, 'step')}", []
    if {"agent", "golden_prompts", "mutations", "scenarios"} & keys or (
        "invariants" in keys and "name" not in keys
    ):
        suite = read_suite(document)
        summary = f"suite, with {plural(len(suite.golden_prompts), 'golden prompt')}"
        summary += f" and {plural(len(suite.every_scenario), 'scenario')}" if suite.scenarios else ""
    elif "input" in keys:
        incident = document.read(Incident, lenient=True, id=path.stem)
        summary = f"FlakeStorm replay, with {plural(len(incident.tool_responses), 'tool response')}"
    elif {"contract", "invariants"} & keys:
        summary = f"contract, with {plural(len(read_contract(document).invariants), 'invariant')}"
    else:
        summary = f"profile, with {plural(len(read_profile(document).rules), 'rule')}"
    return f"a valid {summary}", document.notes
