"""`stormproxy ui`."""

import os
import signal
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from stormproxy.cli.options import Config, ControlToken, GroupByOption, option
from stormproxy.core.text import printable

if TYPE_CHECKING:
    from stormproxy.viewer.server import ViewerServer

_RUNS = Path("stormproxy-runs")
_NICENESS = 10


def ui(
    path: Annotated[Path | None, typer.Argument(metavar="[RUN_FOLDER|SESSION]", show_default=False)] = None,
    control: Annotated[
        str | None, option("--control", "The control address of a proxy to watch.", metavar="HOST:PORT")
    ] = None,
    # This has no variable, because STORMPROXY_LISTEN is the proxy's own address.
    listen: Annotated[
        str,
        typer.Option("--listen", help="The viewer's address. Port 0 is any free one.", metavar="HOST:PORT"),
    ] = "127.0.0.1:0",
    control_token: ControlToken = None,
    config: Config = None,
    group_by: GroupByOption = "auto",
) -> None:
    """Look at a run, a hunt, an audit, a game day, a session or a running proxy in the browser.

    It prints the URL to open. With no argument it shows the proxy on this machine or, if none runs, the latest run.
    """
    import asyncio
    import tempfile

    from stormproxy.history.grouping import GroupBy
    from stormproxy.network.addresses import DEFAULT_CONTROL, Address
    from stormproxy.suites.loading import optional_suite
    from stormproxy.suites.suite import Suite
    from stormproxy.viewer.follower import Follower
    from stormproxy.viewer.proxy import Proxy
    from stormproxy.viewer.server import ViewerServer
    from stormproxy.viewer.sources.choice import source_for
    from stormproxy.viewer.sources.live import LiveTraffic

    def suite() -> Suite:
        return optional_suite(config, needs_work=False) or Suite.model_construct()

    address, grouping = Address.parse(listen, "--listen"), GroupBy.parse(group_by)
    proxy = Proxy((Address.parse(control, "--control") if control else DEFAULT_CONTROL).url, control_token)
    if not (path or control or proxy.is_there()):
        path = max(_RUNS.glob("*/"), key=lambda each: each.stat().st_mtime, default=None)
    # The viewer must not take the processor from the proxy or the trials that it shows.
    os.nice(_NICENESS)
    with tempfile.TemporaryDirectory(prefix="stormproxy-ui-", ignore_cleanup_errors=True) as folder:
        source = (
            source_for(path, suite, grouping) if path else LiveTraffic(proxy, Path(folder), suite(), grouping)
        )
        server = ViewerServer(Follower(source), proxy if control or not path else None, address)
        caution = "" if address.is_private else " Other machines can reach it, and nothing is encrypted."
        asyncio.run(
            _serve(server, f"Showing {path or f'the proxy at {proxy.address}'} until Ctrl-C.{caution}")
        )


async def _serve(server: "ViewerServer", heading: str) -> None:
    import asyncio

    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    try:
        url = await server.start()
        print(printable(heading), "Open this URL:", file=sys.stderr, flush=True)
        print(url, flush=True)
        await stop.wait()
    finally:
        await server.close()
