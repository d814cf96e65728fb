"""`stormproxy hunt` and `stormproxy replay`."""

from pathlib import Path
from typing import Annotated

import typer

from stormproxy.cli.options import (
    Concurrency,
    Config,
    Control,
    Html,
    Json,
    Junit,
    Listen,
    Markdown,
    NoProbe,
    Out,
    Quiet,
    RedactAlso,
    RedactKeep,
    Seed,
    StartServices,
    StateDirectory,
    UpstreamCa,
    each,
    option,
)
from stormproxy.core.errors import UserError

# Never from the environment, where it could be left on by mistake.
AllowWrites = Annotated[
    bool,
    typer.Option(
        "--allow-writes",
        help="Send new writes, and accept those that cannot be held back.",
    ),
]


def hunt(
    context: typer.Context,
    config: Config = None,
    prompt: Annotated[
        list[str] | None,
        typer.Option("--prompt", help="Hunt this prompt, not the suite's. May be repeated.", metavar="TEXT"),
    ] = None,
    plan: Annotated[
        bool,
        typer.Option(
            "--plan", help="Make the clean runs, show the likely trials, tokens and time, and stop."
        ),
    ] = False,
    max_live_tokens: Annotated[
        int | None, option("--max-live-tokens", "The most tokens for the whole hunt.", min=0, metavar="N")
    ] = None,
    exhaustive: Annotated[
        bool, option("--exhaustive", "Ask the model even about faults that the agent treats alike.")
    ] = False,
    shard: Annotated[
        str | None, option("--shard", "Hunt one part of N; `report` merges them.", metavar="I/N")
    ] = None,
    seed: Seed = None,
    budget: Annotated[
        str, option("--budget", "Trials or time to spend after the sweep.", metavar="N|TIME")
    ] = "1m",
    offline: Annotated[
        bool, option("--offline", "After the clean runs, send nothing to any backend.")
    ] = False,
    allow_writes: AllowWrites = False,
    recording: Annotated[
        Path | None,
        typer.Option("--from", help="Hunt one conversation of each kind in this session.", metavar="SESSION"),
    ] = None,
    fault: Annotated[
        list[str] | None, option("--fault", "Try only this fault. May be repeated.", metavar="FAULT")
    ] = None,
    at: Annotated[
        list[str] | None,
        option("--at", "Try faults only at calls whose name holds this. May be repeated.", metavar="CALL"),
    ] = None,
    skip: Annotated[
        list[str] | None, option("--skip", "Leave out this fault. May be repeated.", metavar="FAULT")
    ] = None,
    start_services: StartServices = False,
    no_probe: NoProbe = False,
    no_fork: Annotated[
        bool, option("--no-fork", "Let a Python agent import its libraries anew at every start.")
    ] = False,
    redact_keep: RedactKeep = None,
    redact_also: RedactAlso = None,
    out: Out = None,
    json: Json = None,
    html: Html = None,
    junit: Junit = None,
    markdown: Markdown = None,
    concurrency: Concurrency = None,
    quiet: Quiet = False,
    listen: Listen = None,
    control: Control = None,
    upstream_ca: UpstreamCa = None,
    state_dir: StateDirectory = None,
) -> None:
    """Try every fault at every call that the agent makes, and write a file that reproduces each failure.

    With `--prompt TEXT -- COMMAND...` it needs no suite. The command gets the prompt on standard input, or in
    place of {prompt}. Exits 0 if nothing was found, 1 for a finding, 3 if inconclusive.
    """
    from stormproxy.cli.outputs import prepare_outputs, write_reports
    from stormproxy.cli.running import (
        announce,
        drive,
        exit_status,
        flags,
        parse_shard,
        proxy_options_of,
        with_field_rules,
    )
    from stormproxy.cli.suite_choice import choose_suite, offer_suite
    from stormproxy.cli.values import field_rules
    from stormproxy.core.seeds import fresh_seed
    from stormproxy.engine.engine import Engine
    from stormproxy.engine.options import EngineOptions
    from stormproxy.faults import FAULTS
    from stormproxy.history import Call
    from stormproxy.hunt import hunt as hunting
    from stormproxy.hunt.candidates import Aim
    from stormproxy.hunt.recordings import recordings_in
    from stormproxy.hunt.search import Budget
    from stormproxy.reports.progress_file import progress_file
    from stormproxy.reports.terminal import plain_console, print_plan
    from stormproxy.session.reader import header_of

    command: list[str] | None = context.obj
    if prompt and recording:
        raise UserError("--prompt and --from both say what to hunt. Leave one out.")
    # With --from the prompts come from the session, so a command needs none.
    suite, document = choose_suite(config, command, prompt or [], needs_prompts=not recording)
    recorded = header_of(recording) if recording else None
    rules = field_rules(redact_keep, redact_also) | (recorded.redact if recorded else None)
    suite = with_field_rules(suite, rules)
    chosen, skipped = fault_names("--fault", fault), fault_names("--skip", skip)
    left_out = tuple(name for name in FAULTS if name in skipped or (chosen and name not in chosen))
    recordings, notes = recordings_in([recording], suite) if recording else ([], [])
    settings = hunting.HuntOptions(
        Budget.parse(budget),
        "none" if offline else "all" if allow_writes else "reads",
        recordings,
        Aim(left_out, tuple(each(at)), parse_shard(shard) if shard else None),
        allow_writes,
        exhaustive,
        plan,
        forks=not no_fork,
    )
    copies = {"json": json, "html": html, "junit": junit, "markdown": markdown}
    options = EngineOptions(
        seed=next(
            value for value in (seed, suite.advanced.seed, 0 if shard else fresh_seed()) if value is not None
        ),
        concurrency=concurrency,
        proxy=proxy_options_of(listen, control, state_dir, upstream_ca),
        probes=not no_probe and (recorded is None or bool(recorded.probe) or suite.names_functions),
        suite_flags=tuple(flags(config=config, no_probe=no_probe)) + (("--", *command) if command else ()),
        max_live_tokens=max_live_tokens,
        notes=(*(document.notes if document else ()), *notes),
        start_services=start_services,
        out=prepare_outputs(out, *copies.values()),
    )
    caution = "Writes reach the real backends once, in each prompt's clean run."
    if settings.live == "all":
        caution = "Writes that were not recorded reach the real backends."
    elif recording:
        caution = "No write is sent."
    if shard and not recording:
        caution += " With more shards than prompts, every shard makes that run."
    caution += " What the agent does out of the proxy's sight, it does in every trial."
    heading = f"{document.path}: hunting" if document else "Hunting"
    engine, writes = Engine(suite, options), list[Call]()

    async def job(engine: Engine) -> None:
        writes.extend(await hunting.hunt(engine, settings))

    with progress_file(options.out) as progress:
        results = drive(
            f"{heading} with seed {options.seed}.", caution, engine, job, progress, quiet=quiet, terse=True
        )
        write_reports(results, options.out, copies)
    # A plan that met no obstacle has no verdict to give.
    is_only_a_plan = not (results.findings or results.untested or results.interrupted)
    if results.plan and is_only_a_plan:
        print_plan(results.plan, results, engine.cost, plain_console())
    else:
        announce(results, options.out)
    if command and prompt and not document:
        offer_suite(command, prompt, writes, options.out, engine.redactor)
    raise typer.Exit(0 if results.plan and is_only_a_plan else exit_status(results))


def fault_names(flag: str, given: list[str] | None) -> list[str]:
    from stormproxy.config.documents import choose
    from stormproxy.faults import FAULTS

    try:
        return [choose("fault", name, FAULTS) for name in each(given)]
    except ValueError as error:
        raise UserError(f"{flag}: {error}") from None


def replay(
    context: typer.Context,
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", show_default=False)],
    config: Config = None,
    update: Annotated[
        bool,
        typer.Option(
            "--update", help="Make the agent's new reads and model calls, and add them to the file."
        ),
    ] = False,
    allow_writes: AllowWrites = False,
    start_services: StartServices = False,
    no_probe: NoProbe = False,
    redact_keep: RedactKeep = None,
    redact_also: RedactAlso = None,
    out: Annotated[Path | None, option("--out", "Keep reports and sessions here.", metavar="DIR")] = None,
    json: Json = None,
    junit: Junit = None,
    concurrency: Concurrency = None,
    quiet: Quiet = False,
    listen: Listen = None,
    control: Control = None,
    upstream_ca: UpstreamCa = None,
    state_dir: StateDirectory = None,
) -> None:
    """Run the suite's agent against findings' files, or folders of them, with no backend and no key.

    `-- COMMAND...` names the agent, in place of a suite.
    Exits 1 while a bug is there, 0 once all are fixed, 3 if a file needs --update or proves nothing.
    """
    import time

    from stormproxy.cli.outputs import prepare_outputs, write_reports
    from stormproxy.cli.running import announce, drive, exit_status, flags, proxy_options_of, with_field_rules
    from stormproxy.cli.suite_choice import choose_suite
    from stormproxy.cli.values import field_rules
    from stormproxy.core.text import plural
    from stormproxy.engine.engine import Engine
    from stormproxy.engine.options import EngineOptions
    from stormproxy.engine.regressions import read_regression
    from stormproxy.hunt.findings import VARIANTS
    from stormproxy.hunt.replay import replay as replay_files
    from stormproxy.network.state import StateDir
    from stormproxy.replay.cassette import Live
    from stormproxy.reports.progress_file import progress_file

    suite, _ = choose_suite(config, context.obj, [], needs_prompts=False)
    suite = with_field_rules(suite, field_rules(redact_keep, redact_also))
    paths = [
        path
        for file in files
        for path in (
            sorted([*file.glob("*.jsonl"), *file.glob(f"{VARIANTS}/*.jsonl")]) if file.is_dir() else [file]
        )
    ]
    if not paths:
        raise UserError(f"{files[0]} holds no .jsonl file. Name a finding's file, or a folder of them.")
    regressions = [read_regression(path, suite) for path in paths]
    if allow_writes and not (update or all(each.scenario and not each.was_hunted for each in regressions)):
        raise UserError("--allow-writes needs --update. Without it, the agent's calls are not sent.")
    is_sending = update or any(each.scenario for each in regressions)
    # A regression test leaves nothing in the user's project unless it is asked to.
    scratch = StateDir(state_dir).sessions / f"replay-{time.strftime('%Y%m%d-%H%M%S')}"
    options = EngineOptions(
        seed=regressions[0].trial.seed or 0,
        concurrency=concurrency,
        proxy=proxy_options_of(listen, control, state_dir, upstream_ca if is_sending else None),
        start_services=start_services,
        probes=not no_probe and (any(each.was_probed for each in regressions) or suite.names_functions),
        suite_flags=tuple(flags(config=config, no_probe=no_probe)),
        out=prepare_outputs(out or scratch, json, junit),
    )
    live: Live = "all" if allow_writes else "reads" if update else "none"
    heading = f"Replaying {plural(len(paths), 'file')}."
    caution = "New calls reach the real backends." if update or allow_writes else ""
    with progress_file(out) as progress:
        results = drive(
            heading,
            caution,
            Engine(suite, options),
            lambda engine: replay_files(engine, regressions, live, updates=update),
            progress,
            quiet=quiet,
        )
        write_reports(results, out, {"json": json, "junit": junit})
    announce(results, out)
    raise typer.Exit(exit_status(results))
