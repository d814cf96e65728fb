"""`stormproxy scenario`: coverage, and drafts of new scenarios."""

import json
import sys
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from stormproxy.cli.options import Config, each
from stormproxy.core.errors import UserError, unknown
from stormproxy.core.text import printable

if TYPE_CHECKING:
    from stormproxy.suites.descriptors import Descriptor
    from stormproxy.suites.scenario_files import AnyScenario

app = typer.Typer(
    help="See what scenarios cover, and draft new ones.", rich_markup_mode=None, no_args_is_help=True
)

DescriptorFile = Annotated[
    Path | None, typer.Option("--descriptor", metavar="FILE", help="In place of the suite's.")
]
Output = Annotated[Path | None, typer.Option("--output", "-o", metavar="FILE", help="Where the draft goes.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Write the draft without asking.")]
Force = Annotated[bool, typer.Option("--force", help="Overwrite the file if it exists.")]
SessionFile = Annotated[Path, typer.Argument(metavar="SESSION", show_default=False)]


@app.command()
def coverage(config: Config = None, descriptor: DescriptorFile = None) -> None:
    """Show the scenarios in each category, and the interfaces that none touches."""
    from stormproxy.authoring.coverage import coverage_lines

    print(*map(printable, coverage_lines(*_project(config, descriptor))), sep="\n")


@app.command()
def new(
    config: Config = None,
    descriptor: DescriptorFile = None,
    category: Annotated[str | None, typer.Option(metavar="NAME")] = None,
    kind: Annotated[str | None, typer.Option("--type", metavar="success|failure|cross-interface")] = None,
    endpoint: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="'POST /locks', mcp:TOOL or 'cli:WORDS'. May be repeated."),
    ] = None,
    interfaces: Annotated[
        list[str] | None, typer.Option(metavar="LIST", help="Suggest only these: http,mcp,cli.")
    ] = None,
    name: Annotated[str, typer.Option(metavar="TEXT", help="The behaviour that it tests.")] = "",
    output: Output = None,
    yes: Yes = False,
    force: Force = False,
) -> None:
    """Draft a step scenario. What the options leave out is asked for, with what is least tested as the default."""
    from stormproxy.authoring.coverage import uses
    from stormproxy.authoring.drafts import KINDS, slug, step_scenario

    services, scenarios = _project(config, descriptor)
    by_use = [each for each, _ in sorted(uses(services, scenarios).items(), key=lambda pair: pair[1])]
    if not by_use:
        raise UserError("no descriptor declares an interface. Name one with --descriptor.")
    sizes = Counter(scenario.category for scenario in scenarios)
    category = category or _ask("Category", sorted(sizes, key=sizes.__getitem__) or ["general"], yes)
    kind = (kind or _ask("Type", list(KINDS), yes)).lower()
    if kind not in KINDS:
        raise UserError(f"--type: {unknown('type', kind, KINDS)}")
    transports = {one: one.partition(":")[0] if one[:4] in ("mcp:", "cli:") else "http" for one in by_use}
    offered = [
        one for one in by_use if transports[one] in (each(interfaces) or transports.values())
    ] or by_use
    offered.sort(key=lambda one: not any(word[:4] in one for word in slug(category).split("-")))
    if kind == "cross-interface":
        offered.insert(0, ",".join({transports[one]: one for one in reversed(offered)}.values()))
    chosen = each(endpoint or [_ask("Endpoints, joined by commas", offered, yes)])
    by_path = {one.partition(" ")[2]: one for one in reversed(by_use) if transports[one] == "http"}
    chosen = [by_path.get(one, one) for one in chosen]
    for one in (one for one in chosen if one not in transports):
        raise UserError(f"--endpoint: {unknown('interface', one, by_use)}")
    draft = step_scenario(services, category, kind, chosen, name)
    folder = next(iter(services.scenario_dirs), Path("scenarios"))
    _offer(_yaml(draft), output or folder / slug(category) / f"{draft['id']}.yaml", yes, force)


@app.command()
def suggest(session: SessionFile, output: Output = None, yes: Yes = False, force: Force = False) -> None:
    """Draft conversations from the system prompt and tools that a session shows."""
    from stormproxy.authoring.drafts import conversations
    from stormproxy.session.reader import read_session

    draft = json.dumps(conversations(read_session(session)), indent=2, ensure_ascii=False)
    _offer(draft + "\n", output or Path("scenarios.json"), yes, force)


@app.command("from-failure")
def from_failure(session: SessionFile, output: Output = None, yes: Yes = False, force: Force = False) -> None:
    """Draft the exact case of a failed trial, near variations, and the happy path."""
    from stormproxy.authoring import drafts
    from stormproxy.session.reader import read_session

    draft = {"schema_version": "v1", "scenarios": drafts.from_failure(read_session(session))}
    _offer(_yaml(draft), output or Path("scenarios") / f"{drafts.slug(session.stem)}.yaml", yes, force)


def _project(config: Path | None, descriptor: Path | None) -> tuple["Descriptor", list["AnyScenario"]]:
    from stormproxy.suites.descriptors import Descriptor
    from stormproxy.suites.loading import optional_suite
    from stormproxy.suites.scenario_files import Scenarios

    suite = None if descriptor and not config else optional_suite(config)
    descriptor = descriptor or (
        None if suite else min(Path().glob("**/evaluation/descriptors/*.yaml"), default=None)
    )
    own = Scenarios()
    if descriptor:
        own.read_path(descriptor)
    elif not suite:
        raise UserError("there is no suite and no descriptor here. Name one with -c or --descriptor.")
    return own.descriptor or (suite.services if suite else Descriptor()), (
        suite and suite.every_scenario
    ) or own.found


def _ask(question: str, suggestions: list[str], take_default: bool) -> str:
    if take_default:
        return suggestions[0]
    print(printable(f"{question}, least tested first: {' | '.join(suggestions[:8])}"))
    return _input(f"{question} [{printable(suggestions[0])}]: ") or suggestions[0]


def _input(prompt: str) -> str:
    print(prompt, end="", flush=True)
    return sys.stdin.readline().strip()


def _yaml(value: object) -> str:
    import yaml

    # The value goes through JSON first, so that YAML writes a repeated value in full and not as an alias.
    return yaml.safe_dump(json.loads(json.dumps(value)), sort_keys=False, allow_unicode=True, width=110)


def _offer(draft: str, path: Path, yes: bool, force: bool) -> None:
    from stormproxy.cli.outputs import write_output

    print(*map(printable, draft.splitlines()), "", sep="\n")
    if path.exists() and not force:
        raise UserError(f"{path} exists. Name another file with --output, or overwrite it with --force.")
    if yes or _input(f"Write this to {printable(str(path))}? [y/N] ").lower() in ("y", "yes"):
        write_output(path, draft.encode(errors="backslashreplace"))
        print(printable(f"Wrote {path}. Finish it, and list it under `scenarios:` in the suite."))
    else:
        print("Nothing was written. --yes writes it without asking.")
