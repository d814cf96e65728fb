"""`stormproxy triage`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from stormproxy.cli.options import Config, Json, StateDirectory, option
from stormproxy.core.errors import UserError
from stormproxy.core.text import printable


def triage(
    file: Annotated[Path, typer.Argument(metavar="FILE", show_default=False)],
    config: Config = None,
    model: Annotated[
        bool, typer.Option("--model", help="Let the suite's model answer, in place of the policy.")
    ] = False,
    questions: Annotated[
        Path | None, option("--questions", "Questions of your own for the model.", metavar="FILE")
    ] = None,
    json: Json = None,
    state_dir: StateDirectory = None,
) -> None:
    """Say what should happen next to a run, whether a person should review it, and how risky it is.

    FILE is a session, a folder of them, or a JSON state with a task and a trace_summary.
    """
    import asyncio

    from stormproxy.audit.triage import state_of_session
    from stormproxy.cli.outputs import write_output
    from stormproxy.engine.options import ProxyOptions
    from stormproxy.engine.resources import ScenarioResources
    from stormproxy.session.reader import is_session
    from stormproxy.suites.loading import optional_suite
    from stormproxy.triage.files import by_model, by_policy, read_questions, read_state
    from stormproxy.wire.json_values import serialise

    suite = optional_suite(config, needs_work=False)
    state, warnings = (
        state_of_session(file, suite) if file.is_dir() or is_session(file) else (read_state(file), [])
    )
    for warning in warnings:
        print(f"stormproxy: warning: {printable(warning)}", file=sys.stderr)
    if not (model or questions):
        result = by_policy(state, suite.constraints if suite else None)
    elif client := suite and ScenarioResources(suite, ProxyOptions(state_dir=state_dir)).model:
        result = asyncio.run(by_model(state, client, read_questions(questions) if questions else {}))
    else:
        raise UserError(
            "--model and --questions need a suite with a `model` block. Add one, or name the suite with -c."
        )
    if json:
        write_output(json, serialise(result, indent=2) + b"\n")
    answers = {"action": result["action"], "needs_review": result["needs_review"], "risk": result["risk"]}
    lines = [
        f"{name}: {('no', 'yes')[each] if isinstance(each, bool) else each}"
        for name, each in (result.get("answers", {}) | answers).items()
    ]
    lines += [f"  {reason}" for reason in result["reasons"]]
    lines.append(", ".join(f"{name} {value}" for name, value in result["summary"].items()))
    print(*map(printable, lines), sep="\n")
