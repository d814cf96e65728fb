"""`stormproxy run`, and `stormproxy report` for its results."""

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
    Profiles,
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

MinScore = Annotated[
    float | None,
    option("--min-score", "Fail below this score, not on any failure.", min=0, max=1, metavar="X"),
]
MinCaseScore = Annotated[
    float | None,
    option("--min-case-score", "Fail if any case passes less often than this.", min=0, max=1, metavar="X"),
]
Baseline = Annotated[
    Path | None, option("--baseline", "Show what newly fails since these results.", metavar="OLD.json")
]


def run(
    config: Config = None,
    profile: Profiles = None,
    seed: Seed = None,
    repeat: Annotated[int, option("--repeat", "Run each trial this many times.", min=1, metavar="K")] = 1,
    min_score: MinScore = None,
    min_case_score: MinCaseScore = None,
    baseline: Baseline = None,
    shard: Annotated[
        str | None, option("--shard", "Run one part of N; `report` merges them.", metavar="I/N")
    ] = None,
    only: Annotated[
        list[str] | None, option("--only", "Run this trial alone, after its baseline.", metavar="ID")
    ] = None,
    shrink: Annotated[
        bool, option("--shrink", "Confirm each failure, and cut it down to its cause.")
    ] = False,
    category: Annotated[
        list[str] | None, option("--category", "Run only scenarios of this category.", metavar="NAME")
    ] = None,
    tag: Annotated[
        list[str] | None, option("--tag", "Run only scenarios with this tag.", metavar="NAME")
    ] = None,
    priority: Annotated[
        list[int] | None, option("--priority", "Run only scenarios of this priority.", metavar="N")
    ] = None,
    start_services: StartServices = False,
    no_probe: NoProbe = False,
    redact_keep: RedactKeep = None,
    redact_also: RedactAlso = None,
    out: Out = None,
    json: Json = None,
    html: Html = None,
    junit: Junit = None,
    markdown: Markdown = None,
    concurrency: Concurrency = None,
    quiet: Quiet = False,
    ci: Annotated[
        bool, option("--ci", "Accepted for FlakeStorm's sake. The exit status always tells.")
    ] = False,
    listen: Listen = None,
    control: Control = None,
    upstream_ca: UpstreamCa = None,
    state_dir: StateDirectory = None,
) -> None:
    """Send the agent a suite's prompts, mutated and under faults, and judge its answers.

    --profile replaces the suite's profiles. Exits 0 for a pass, 1 for a failure, 3 if inconclusive.
    """
    from stormproxy.cli.outputs import copy_asked_for, prepare_outputs, write_reports
    from stormproxy.cli.running import (
        announce,
        drive,
        exit_status,
        flags,
        parse_shard,
        proxy_options_of,
        with_field_rules,
    )
    from stormproxy.cli.values import field_rules
    from stormproxy.config.documents import Document
    from stormproxy.core.seeds import fresh_seed
    from stormproxy.core.text import plural
    from stormproxy.engine.engine import Engine
    from stormproxy.engine.options import EngineOptions
    from stormproxy.engine.resources import Selection
    from stormproxy.engine.run import RunOptions, run_suite
    from stormproxy.hunt.findings import shrink_failures
    from stormproxy.reports.progress_file import progress_file
    from stormproxy.results.conclusions import compared
    from stormproxy.results.reader import read_results
    from stormproxy.rules.loading import distinct, load_profile
    from stormproxy.suites.loading import find_suite, read_suite

    document = Document(find_suite(config))
    suite, old = read_suite(document), baseline and read_results(baseline)
    suite = with_field_rules(suite, field_rules(redact_keep, redact_also))
    # Shards must agree on the mutations, and so must two runs that are compared.
    seeds = (seed, suite.advanced.seed, old and old.seed, 0 if shard else fresh_seed())
    seed = next(value for value in seeds if isinstance(value, int))
    again = flags(
        config=document.path,
        seed=seed,
        profile=profile,
        redact_keep=redact_keep,
        redact_also=redact_also,
        listen=listen,
        control=control,
        upstream_ca=upstream_ca,
        no_probe=no_probe,
        start_services=start_services,
    )
    copies = {"json": json, "html": html, "junit": junit, "markdown": markdown}
    own_copy = {} if out else copy_asked_for(suite.output)
    options = RunOptions(
        profiles=distinct(
            map(load_profile, each(profile)) if profile else suite.profiles + suite.chaos_profiles
        ),
        repeat=repeat,
        min_score=min_score,
        min_case_score=min_case_score,
        shard=parse_shard(shard) if shard else None,
        only=tuple(only or ()),
        selection=Selection(tuple(each(category)), tuple(each(tag)), tuple(priority or ())),
        command=("stormproxy", "run", *again),
    )
    shared = EngineOptions(
        seed=seed,
        concurrency=concurrency,
        proxy=proxy_options_of(listen, control, state_dir, upstream_ca),
        start_services=start_services,
        probes=not no_probe,
        suite_flags=tuple(flags(config=config, no_probe=no_probe)),
        notes=tuple(document.notes),
        out=prepare_outputs(out, *copies.values(), *own_copy.values()),
    )
    names = ", ".join(one.name for one in options.profiles) or "none"
    counts = {"golden prompt": len(suite.golden_prompts), "scenario": len(suite.every_scenario)}
    work = ", ".join(plural(count, noun) for noun, count in counts.items() if count)
    heading = f"{document.path}: {work}; profiles: {names}; seed {seed}."
    caution = "The agent's writes reach its real backends, in every trial. Use test accounts."

    async def job(engine: Engine) -> None:
        failures = await run_suite(engine, options)
        if shrink:
            await shrink_failures(engine, failures)

    with progress_file(shared.out) as progress:
        results = drive(heading, caution, Engine(suite, shared), job, progress, quiet=quiet)
        results = compared(results, old, str(baseline)) if old else results
        write_reports(results, shared.out, copies, own_copy)
    announce(results, shared.out)
    raise typer.Exit(exit_status(results))


def report(
    files: Annotated[list[Path], typer.Argument(metavar="RESULTS...", show_default=False)],
    min_score: MinScore = None,
    min_case_score: MinCaseScore = None,
    baseline: Baseline = None,
    out: Annotated[
        Path | None, option("--out", "Write every form of report into this folder.", metavar="DIR")
    ] = None,
    json: Json = None,
    html: Html = None,
    junit: Junit = None,
    markdown: Markdown = None,
    ci: Annotated[bool, option("--ci", "Exit as `run` would have. --min-score implies this.")] = False,
) -> None:
    """Show a run's results again, or merge those of its shards. Each is a results file, or a run's folder."""
    from stormproxy.cli.outputs import write_reports
    from stormproxy.cli.running import announce, exit_status
    from stormproxy.results.conclusions import compared, conclude, merge
    from stormproxy.results.reader import read_results

    results = merge([read_results(file) for file in files])
    given = {"min_score": min_score, "min_case_score": min_case_score}
    if gates := {name: value for name, value in given.items() if value is not None}:
        results = conclude(results.model_copy(update=gates))
    if baseline:
        results = compared(results, read_results(baseline), str(baseline))
    write_reports(results, out, {"json": json, "html": html, "junit": junit, "markdown": markdown})
    announce(results, out)
    raise typer.Exit(exit_status(results) if ci or gates else 0)
