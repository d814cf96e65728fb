"""`stormproxy mcp`, which stands in for an MCP server's command in the config of a host that has no probe."""

from typing import Annotated

import typer

from stormproxy.cli.options import Listen, ProxyAuth


def mcp(
    command: Annotated[list[str], typer.Argument(metavar="-- COMMAND...", show_default=False)],
    name: Annotated[
        str | None,
        typer.Option("--name", help="The server's name. [default: from its command]", metavar="NAME"),
    ] = None,
    listen: Listen = None,
    proxy_auth: ProxyAuth = None,
) -> None:
    """Run an MCP server on stdio, and pass its calls through the proxy.

    The proxy is the one that the host was started with, or else the one at --listen.
    With no proxy, the server runs untouched.
    """
    from stormproxy.network.addresses import Address
    from stormproxy.network.stand_in import stand_in

    stand_in(command, name, Address.parse(listen, "--listen") if listen else None, proxy_auth)
