"""The suite of a hunt or a replay, whose agent and prompts the command line may give."""

import shlex
import sys
from collections.abc import Sequence
from pathlib import Path

import typer

from stormproxy.cli.outputs import write_output
from stormproxy.config.documents import Document
from stormproxy.core.errors import UserError
from stormproxy.history import Call
from stormproxy.hunt.suite_draft import as_yaml, draft_suite
from stormproxy.redaction.redactor import Redactor
from stormproxy.reports.terminal import short_path
from stormproxy.session.writer import redact_strings
from stormproxy.suites.loading import find_suite, has_usual_suite, read_suite
from stormproxy.suites.suite import Suite


def choose_suite(
    config: Path | None, command: list[str] | None, prompts: Sequence[str], *, needs_prompts: bool
) -> tuple[Suite, Document | None]:
    """A command replaces the agent of any suite, and prompts replace its prompts and scenarios."""
    if command == []:
        raise UserError(
            "nothing follows `--`. Name the agent's command: stormproxy hunt --prompt TEXT -- python agent.py"
        )
    if not all(map(str.strip, prompts)):
        raise UserError("--prompt is empty. Give the words that a user would send.")
    given = Suite.model_validate(draft_suite(command or ["-"], prompts or ["-"]))
    if command and not (config or has_usual_suite()):
        if needs_prompts and not prompts:
            raise UserError("there is no suite to take prompts from. Give one with --prompt TEXT.")
        return given if prompts else given.model_copy(update={"golden_prompts": ()}), None
    suite = read_suite(document := Document(find_suite(config)))
    if command:
        kept = {"timeout": suite.agent.timeout, "env": suite.agent.env}
        suite = suite.model_copy(update={"agent": given.agent.model_copy(update=kept)})
    if prompts:
        known = {each.prompt: each for each in suite.golden_prompts}
        golden = tuple(known.get(each.prompt, each) for each in given.golden_prompts)
        suite = suite.model_copy(update={"golden_prompts": golden, "scenarios": ()})
    return suite, document


def offer_suite(
    command: Sequence[str], prompts: Sequence[str], writes: Sequence[Call], out: Path, redactor: Redactor
) -> None:
    content, draft = (
        as_yaml(redact_strings(draft_suite(command, prompts, writes), redactor)),
        out / "stormproxy.yaml",
    )
    write_output(draft, content)
    if (
        sys.stdin.isatty()
        and sys.stdout.isatty()
        and typer.confirm("Save this agent and its writes as stormproxy.yaml?")
    ):
        write_output(Path(draft.name), content)
    else:
        print(
            f"To keep this agent, its prompts and its writes as a suite: cp {shlex.quote(short_path(draft))} ."
        )
