"""Tries each client on loopback ports. The proxy answers every request itself, so reaching a port is a bypass."""

import asyncio
import json
import os
import re
import shlex
import shutil
from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from stormproxy.agents.process import Process
from stormproxy.core.errors import UserError
from stormproxy.core.text import excerpt
from stormproxy.doctor.clients import PROGRAMS, PYTHON_CLIENTS, PYTHON_RUNNER, Client
from stormproxy.engine.proxy_client import start_proxy
from stormproxy.network.addresses import ANY_PORT, Address
from stormproxy.network.environment import agent_variables
from stormproxy.rules.profile import Profile
from stormproxy.rules.trials import TrialSpec
from stormproxy.wire.json_values import parse, text_at

_SECONDS = 120
_SCHEMES = ("http", "https")
_PROXY_VARIABLES = ("http_proxy", "https_proxy", "all_proxy")
_ANSWER_ALL = {"name": "doctor", "rules": [{"fault": "http_error", "with": {"status": 404}}]}


@dataclass(frozen=True)
class Diagnosis:
    client: str
    status: Literal["ok", "bypasses", "distrusts", "failed"]
    advice: str = ""
    is_expected: bool = False
    """The client is known to ignore the proxy variables, so this is not a fault of the set-up."""


def points_at(listen: Address, environment: Mapping[str, str]) -> bool:
    return any(_is_ours(name, value, listen) for name, value in environment.items())


def _is_ours(name: str, value: str, listen: Address) -> bool:
    return name.lower() in _PROXY_VARIABLES and value.rstrip("/").endswith(f":{listen.port}")


def _environment(listen: Address, proxy_url: str, roots: Path) -> dict[str, str]:
    """The variables to try. If the shell already points at a stormproxy, only the proxy's address is replaced."""
    if not points_at(listen, os.environ):
        return {**os.environ, **agent_variables(proxy_url, roots, os.environ)}
    # Any other proxy is left out, so that no probe leaves this machine.
    others = {
        name: value for name, value in os.environ.items() if name.lower() not in _PROXY_VARIABLES or not value
    }
    return others | {name: proxy_url for name, value in os.environ.items() if _is_ours(name, value, listen)}


async def examine(python: str, listen: Address, state_dir: Path | None) -> list[Diagnosis]:
    clients, dialled = (*PYTHON_CLIENTS, *PROGRAMS), set[int]()

    def note(_: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        dialled.add(writer.get_extra_info("sockname")[1])
        writer.close()

    async with AsyncExitStack() as stack:
        ports: dict[Client, list[int]] = {}
        for client in clients:
            servers = [await asyncio.start_server(note, *ANY_PORT) for _ in _SCHEMES]
            ports[client] = [server.sockets[0].getsockname()[1] for server in servers]
            for server in servers:
                stack.callback(server.close)
        proxy = await stack.enter_async_context(start_proxy(ANY_PORT, state_dir, None))
        profiles = (Profile.model_validate(_ANSWER_ALL),)
        await proxy.begin_trial(
            proxy.main_lane, TrialSpec(id="doctor", seed=0, profiles=profiles, lease_seconds=600)
        )
        errors = await _try_all(python, ports, _environment(listen, proxy.main_lane.proxy_url, proxy.roots))
        traffic = await proxy.end_trial(proxy.main_lane)
    arrived = {
        int(each.request.host.rpartition(":")[2]) for each in traffic.exchanges if ":" in each.request.host
    }
    return [
        _diagnose(client, ports[client], arrived, dialled, errors[client.name], proxy.roots)
        for client in clients
        if client.name in errors
    ]


async def _try_all(
    python: str, ports: Mapping[Client, list[int]], environment: Mapping[str, str]
) -> dict[str, str]:
    """Run each installed client, and return its error output by its name."""

    def urls(client: Client) -> list[str]:
        return [f"{scheme}://127.0.0.1:{port}" for scheme, port in zip(_SCHEMES, ports[client], strict=True)]

    jobs = json.dumps([(each.name, each.needs, each.code, urls(each)) for each in PYTHON_CLIENTS])
    output, log = await _run([python, "-c", PYTHON_RUNNER], environment, jobs.encode())
    lines = [line for line in map(parse, output.splitlines()) if text_at(line, "client")]
    if not lines:
        raise UserError(f"{python} did not run as Python: {excerpt(log) or 'no message'}. Check --python.")
    errors = {line["client"]: line["errors"] for line in lines}
    for client in PROGRAMS:
        if shutil.which(client.needs):
            runs = (_run([client.needs, *shlex.split(client.code), url], environment) for url in urls(client))
            errors[client.name] = " ".join(log for _, log in await asyncio.gather(*runs))
    return errors


async def _run(command: Sequence[str], environment: Mapping[str, str], given: bytes = b"") -> tuple[str, str]:
    process = await Process.start(command, Path.cwd(), environment, given)
    try:
        await asyncio.wait([asyncio.create_task(process.wait())], timeout=_SECONDS)
        return process.output(), process.log()
    finally:
        await process.close()


def _diagnose(
    client: Client, ports: list[int], arrived: set[int], dialled: set[int], error: str, roots: Path
) -> Diagnosis:
    if direct := [scheme.upper() for scheme, port in zip(_SCHEMES, ports, strict=True) if port in dialled]:
        advice = f"{' and '.join(direct)} went straight to the backend. {client.cure}"
        return Diagnosis(client.name, "bypasses", advice, client.is_known_to_bypass)
    if arrived.issuperset(ports):
        return Diagnosis(client.name, "ok")
    if re.search(r"certificate|CERT_|_VERIFY_", error, re.IGNORECASE):
        return Diagnosis(
            client.name, "distrusts", f"It rejects stormproxy's CA. Set {client.ca_variable}={roots}"
        )
    return Diagnosis(client.name, "failed", excerpt(error, 200) or "It sent nothing.")
