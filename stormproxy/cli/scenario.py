"""`stormproxy scenario`: coverage, and drafts of new scenarios."""

import sys
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from stormproxy.cli.options import Config, each
from stormproxy.core.errors import UserError, unknown
from stormproxy.core.text import printable

if TYPE_CHECKING:
    from stormproxy.authoring.interfaces import Interface
    from stormproxy.authoring.project import Project
    from stormproxy.wire.json_values import Object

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
Append = Annotated[
    bool, typer.Option("--append", "-a", help="Add to the file if it exists. Its comments stay.")
]
OpenApiFile = Annotated[
    Path | None, typer.Option("--openapi", metavar="FILE", help="Take endpoints and schemas from it.")
]


@app.command()
def coverage(config: Config = None, descriptor: DescriptorFile = None, openapi: OpenApiFile = None) -> None:
    """Show how much each category of scenarios covers, and the interfaces that none touches."""
    from stormproxy.authoring.coverage import coverage_lines
    from stormproxy.authoring.project import Project

    project = Project(config, descriptor, openapi)
    if project.unread_scenarios:
        raise project.unread_scenarios
    print(
        *map(printable, coverage_lines(project.catalogue, project.scenarios, project.suite.tools)), sep="\n"
    )
    _show_notes(project)


@app.command()
def new(
    config: Config = None,
    descriptor: DescriptorFile = None,
    openapi: OpenApiFile = None,
    recordings: Annotated[
        list[Path] | None,
        typer.Option(
            "--from", metavar="SESSION", help="Take values from it. By default, from the latest run."
        ),
    ] = None,
    category: Annotated[str | None, typer.Option(metavar="NAME")] = None,
    kind: Annotated[str | None, typer.Option("--type", metavar="success|failure|cross-interface")] = None,
    endpoint: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="'POST /locks', mcp:TOOL or 'cli:WORDS'. May be repeated."),
    ] = None,
    interfaces: Annotated[
        list[str] | None, typer.Option(metavar="LIST", help="The transports to use: http,mcp,cli,db,agent.")
    ] = None,
    name: Annotated[str, typer.Option(metavar="TEXT", help="The behaviour that it tests.")] = "",
    output: Output = None,
    yes: Yes = False,
    force: Force = False,
    append: Append = False,
) -> None:
    """Draft a step scenario. What the options leave out is asked for, with what is least tested as the default."""
    from stormproxy.authoring.names import slug
    from stormproxy.authoring.project import Project
    from stormproxy.authoring.step_drafts import KINDS, TRANSPORTS, StepDraft, Wish

    project = Project(config, descriptor, openapi)
    transports = [one.lower() for one in each(interfaces)]
    for one in (one for one in transports if one not in TRANSPORTS):
        raise UserError(f"--interfaces: {unknown('transport', one, TRANSPORTS)}")
    surroundings = project.surroundings(project.recordings(recordings or ()))
    services = project.catalogue.descriptor
    if not project.catalogue.interfaces:
        raise UserError("no descriptor declares an interface. Name one with --descriptor or --openapi.")
    if "db" in transports and not services.state_verifiers:
        raise UserError("--interfaces db: the descriptor has no database. Add one under `state_verifiers`.")
    sizes = Counter(scenario.category for scenario in project.scenarios)
    category = category or _ask("Category", sorted(sizes, key=sizes.__getitem__) or ["general"], yes)
    kind = (kind or _ask("Type", list(KINDS), yes)).lower()
    if kind not in KINDS:
        raise UserError(f"--type: {unknown('type', kind, KINDS)}")
    wish = Wish(category, kind, _choose(project, endpoint, category, kind, transports, yes), transports, name)
    draft = StepDraft(wish, surroundings)
    if guessed := draft.builder.guessed:
        project.consult(lambda author: author.add_samples(guessed))
        draft = StepDraft(wish, surroundings)
    project.notes += draft.builder.notes
    folder = next(iter(services.scenario_dirs), Path("scenarios"))
    scenario = draft.scenario
    path = output or folder / slug(category) / f"{scenario['id']}.yaml"
    _offer(project, [scenario], path, yes=yes, force=force, append=append)


@app.command()
def suggest(
    sessions: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[SESSION]...", help="Sessions or folders. By default, the latest run."),
    ] = None,
    config: Config = None,
    output: Output = None,
    yes: Yes = False,
    force: Force = False,
    append: Append = False,
) -> None:
    """Draft conversations from recordings and, if the suite has a model, from the agent's source."""
    from stormproxy.authoring.conversation_drafts import ConversationDrafts
    from stormproxy.authoring.project import Project

    project = Project(config)
    drafts = ConversationDrafts(project.recordings(sessions or ()), project.suite.tools)
    project.consult(lambda author: author.add_conversations(drafts))
    project.notes += drafts.notes
    if not drafts.scenarios:
        _show_notes(project)
        raise UserError("there is nothing to draft from. Name a recording of the agent at work.")
    _offer(project, drafts.scenarios, output or Path("scenarios.json"), yes=yes, force=force, append=append)


@app.command("from-failure")
def from_failure(
    session: SessionFile,
    config: Config = None,
    output: Output = None,
    yes: Yes = False,
    force: Force = False,
    append: Append = False,
) -> None:
    """Draft the exact case of a failed trial, near variations, and the happy path."""
    from stormproxy.authoring import failure_drafts
    from stormproxy.authoring.names import slug
    from stormproxy.authoring.project import Project
    from stormproxy.session.reader import read_session

    drafts = failure_drafts.from_failure(read_session(session))
    path = output or Path("scenarios") / f"{slug(session.stem)}.yaml"
    _offer(Project(config), drafts, path, yes=yes, force=force, append=append)


def _choose(
    project: "Project", named: list[str] | None, category: str, kind: str, transports: list[str], yes: bool
) -> list["Interface"]:
    from stormproxy.authoring.coverage import least_tested

    catalogue = project.catalogue
    offered = least_tested(catalogue, project.scenarios, category, transports)
    names = [one.name for one in offered]
    # A draft reads a resource back over other transports by itself, if they have it.
    others = {one.transport: one for one in reversed(offered) if one.transport != offered[0].transport}
    if kind == "cross-interface" and all(one.resource != offered[0].resource for one in others.values()):
        names.insert(0, ",".join([names[0], *(one.name for one in others.values())]))
    by_name = {one.path: one for one in (*catalogue.interfaces.values(), *reversed(offered)) if one.path}
    by_name |= catalogue.interfaces
    chosen = []
    for name in each(named or [_ask("Endpoints, joined by commas", list(dict.fromkeys(names)), yes)]):
        method, _, path = name.partition(" ")
        if not (found := by_name.get(name) or catalogue.endpoint_at(method, path.strip())):
            raise UserError(f"--endpoint: {unknown('interface', name, catalogue.interfaces)}")
        chosen.append(found)
    if not chosen:
        raise UserError(
            "--endpoint is empty. Name an interface, as `stormproxy scenario coverage` lists them."
        )
    return chosen


def _ask(question: str, suggestions: list[str], take_default: bool) -> str:
    if take_default:
        return suggestions[0]
    print(printable(f"{question}, least tested first: {' | '.join(suggestions[:8])}"))
    return _input(f"{question} [{printable(suggestions[0])}]: ") or suggestions[0]


def _input(prompt: str) -> str:
    print(prompt, end="", flush=True)
    return sys.stdin.readline().strip()


def _show_notes(project: "Project") -> None:
    for note in dict.fromkeys(project.notes):
        print(printable(f"Note: {project.redactor.text(note)}"))


def _offer(
    project: "Project", drafts: list["Object"], path: Path, *, yes: bool, force: bool, append: bool
) -> None:
    from stormproxy.authoring.additions import KeptFile, as_file, as_items, ids_in, with_new_ids
    from stormproxy.cli.outputs import write_output

    if force and append:
        raise UserError("--force overwrites the file, and --append adds to it. Choose one.")
    kept = KeptFile(path) if append and path.exists() and path.stat().st_size else None
    if kept:
        fresh = [one for one in drafts if not kept.has(one)]
        if known := len(drafts) - len(fresh):
            project.notes.append(f"{path} already holds {known} of the drafts.")
        drafts = with_new_ids(fresh, kept.ids | {one.id for one in project.scenarios})
        if drafts and kept.is_one_scenario:
            project.notes.append(f"{path} becomes a list, so its scenario is indented.")
        shown, content = as_items(drafts), kept.with_added(drafts) if drafts else b""
    else:
        # A file that is overwritten gives up its ids.
        taken = {one.id for one in project.scenarios} - ids_in(path)
        shown = as_file(with_new_ids(drafts, taken), path)
        content = shown.encode(errors="backslashreplace")
    print(*map(printable, shown.splitlines()), "", sep="\n")
    _show_notes(project)
    if path.exists() and not (force or append):
        raise UserError(
            f"{path} exists. Add to it with --append, overwrite it with --force, or name another --output."
        )
    question = f"{'Add' if kept else 'Write'} this to {printable(str(path))}? [y/N] "
    if drafts and (yes or _input(question).lower() in ("y", "yes")):
        write_output(path, content)
        done = (
            f"Added to {path}."
            if kept
            else f"Wrote {path}. List it under `scenarios:` in the suite, if it is not."
        )
        print(printable(done))
    else:
        print("Nothing was written." + " --yes writes it without asking." * bool(drafts))
