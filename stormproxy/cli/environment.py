"""`stormproxy env`."""

import json
import os
from enum import StrEnum
from typing import Annotated

import typer

from stormproxy.cli.options import Listen, ProxyAuth, StateDirectory


class EnvFormat(StrEnum):
    SHELL = "shell"
    DOTENV = "dotenv"
    JSON = "json"


def env(
    listen: Listen = None,
    proxy_auth: ProxyAuth = None,
    state_dir: StateDirectory = None,
    form: Annotated[EnvFormat, typer.Option("--format", help="How to print them.")] = EnvFormat.SHELL,
) -> None:
    """Print the variables that send an agent through the proxy: eval "$(stormproxy env)"."""
    from stormproxy.network.addresses import DEFAULT_LISTEN, Address
    from stormproxy.network.environment import agent_variables, shell_exports, with_credentials
    from stormproxy.network.state import StateDir

    address = Address.parse(listen, "--listen") if listen else DEFAULT_LISTEN
    variables = agent_variables(
        with_credentials(address.url, proxy_auth), StateDir(state_dir).agent_roots(os.environ), os.environ
    )
    if form is EnvFormat.JSON:
        print(json.dumps(variables, indent=2))
    elif form is EnvFormat.DOTENV:
        print(*(f"{name}={value}" for name, value in variables.items()), sep="\n")
    else:
        print(*shell_exports(variables), sep="\n")
