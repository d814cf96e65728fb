"""`stormproxy demo`."""

from typing import Annotated

import typer

from stormproxy.cli.options import Out, option


def demo(
    seed: Annotated[int, option("--seed", "Make other random choices.", metavar="N")] = 1,
    out: Out = None,
    backends: Annotated[
        bool, typer.Option("--backends", help="Only serve the stand-in model and shop, for examples/.")
    ] = False,
) -> None:
    """Compare a naive and a hardened agent, and hunt the naive one. Needs no key, model or network."""
    import asyncio

    from stormproxy.cli.outputs import prepare_outputs, write_reports
    from stormproxy.cli.running import exit_status
    from stormproxy.demo.story import serve_backends, tell
    from stormproxy.reports.terminal import plain_console

    if backends:
        asyncio.run(serve_backends())
        return
    folder = prepare_outputs(out)
    for agent, results in asyncio.run(tell(plain_console(), folder, seed)).items():
        write_reports(results, prepare_outputs(folder / agent))
        if results.interrupted:
            raise typer.Exit(exit_status(results))
