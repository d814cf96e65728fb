"""`stormproxy demo`."""

from typing import TYPE_CHECKING, Annotated

import typer

from stormproxy.cli.options import Out, option

if TYPE_CHECKING:
    from stormproxy.results.format import Results


def demo(
    seed: Annotated[int, option("--seed", "Make other random choices.", metavar="N")] = 1,
    out: Out = None,
    backends: Annotated[
        bool, typer.Option("--backends", help="Only serve the stand-in model and shop, for examples/.")
    ] = False,
) -> None:
    """Catch an agent in a lie and a double refund, and then check its fix. Needs no key, model or network."""
    import asyncio

    from stormproxy.cli.outputs import prepare_outputs, write_reports
    from stormproxy.cli.running import exit_status
    from stormproxy.demo.backends import serve_backends
    from stormproxy.demo.story import tell
    from stormproxy.reports.terminal import plain_console

    if backends:
        asyncio.run(serve_backends())
        return
    folder = prepare_outputs(out)

    def save(name: str, results: "Results") -> None:
        write_reports(results, prepare_outputs(folder / name))
        if results.interrupted:
            raise typer.Exit(exit_status(results))

    asyncio.run(tell(plain_console(), folder, seed, save))
