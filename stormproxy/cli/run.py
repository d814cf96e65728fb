"""`stormproxy run`."""

from pathlib import Path
from typing import Annotated

import typer

from stormproxy.cli.options import Control, Listen, Profiles, Seed, StateDirectory, UpstreamCa, each, option


def run(
    config: Annotated[
        Path | None, option("--config", "The suite. [default: stormproxy.yaml]", "-c", metavar="SUITE")
    ] = None,
    profile: Profiles = None,
    seed: Seed = None,
    repeat: Annotated[int, option("--repeat", "Run each trial this many times.", min=1, metavar="K")] = 1,
    min_score: Annotated[
        float | None,
        option("--min-score", "Fail below this score, not on any failure.", min=0, max=1, metavar="X"),
    ] = None,
    json: Annotated[Path | None, option("--json", "Write the results here too.", metavar="FILE")] = None,
    out: Annotated[
        Path | None,
        option("--out", "For sessions and results. [default: stormproxy-runs/TIME]", metavar="DIR"),
    ] = None,
    concurrency: Annotated[
        int | None, option("--concurrency", "Trials at a time.", min=1, metavar="N")
    ] = None,
    quiet: Annotated[bool, option("--quiet", "Print no line for each trial.", "-q")] = False,
    listen: Listen = None,
    control: Control = None,
    upstream_ca: UpstreamCa = None,
    state_dir: StateDirectory = None,
) -> None:
    """Send the agent a suite's prompts, mutated and under faults, and judge its answers.

    --profile replaces the suite's profiles. Exits 0 for a pass, 1 for a failure, 3 if inconclusive.
    """
    from stormproxy.cli.running import drive, exit_status, placement_of, prepare_outputs
    from stormproxy.documents import Document
    from stormproxy.driver.runner import RunOptions
    from stormproxy.rules.loading import distinct, load_profile
    from stormproxy.seeds import fresh_seed
    from stormproxy.suites.loading import find_suite, read_suite

    path = find_suite(config)
    suite = read_suite(Document(path))
    options = RunOptions(
        seed=next(value for value in (seed, suite.advanced.seed, fresh_seed()) if value is not None),
        profiles=distinct(map(load_profile, each(profile)) if profile else suite.profiles),
        repeat=repeat,
        min_score=min_score,
        concurrency=concurrency,
        placement=placement_of(listen, control, state_dir, upstream_ca),
        out=prepare_outputs(out, json),
    )
    raise typer.Exit(exit_status(drive(path, suite, options, json, quiet=quiet)))
