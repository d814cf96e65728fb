"""`stormproxy redirect`."""

import os
import shutil
import subprocess
from typing import Annotated

import typer

from stormproxy.cli.options import Listen, each, option
from stormproxy.core.errors import UserError
from stormproxy.core.text import excerpt


def redirect(
    ports: Annotated[str, option("--ports", "The ports that are caught.", metavar="LIST")] = "80,443",
    group: Annotated[int, option("--gid", "The proxy's group, which is exempt.", min=1, metavar="N")] = 1337,
    listen: Listen = None,
    remove: Annotated[bool, typer.Option("--remove", help="Stop redirecting.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the rules, and change nothing.")] = False,
) -> None:
    """Send this network namespace's outgoing IPv4 connections to `stormproxy --transparent`.

    It is meant for a pod's init step, and needs iptables and CAP_NET_ADMIN.
    """
    from stormproxy.network.addresses import DEFAULT_LISTEN, Address
    from stormproxy.network.redirection import JUMP, rules

    caught = [int(port) if port.isdecimal() else 0 for port in each([ports])]
    if not caught or not all(0 < port < 65536 for port in caught):
        raise UserError(f"--ports: '{ports}' is not a list of ports. Write it as 80,443.")
    proxy = Address.parse(listen, "--listen") if listen else DEFAULT_LISTEN
    table = rules([] if remove else caught, proxy.port, group)
    if dry_run:
        print(table, end="")
        return
    _iptables("iptables-restore", "--noflush", given=table)
    is_linked = _iptables("iptables", "-t", "nat", "-C", *JUMP, check=False)
    if is_linked == remove:
        _iptables("iptables", "-t", "nat", "-D" if remove else "-A", *JUMP)
    print(
        "Nothing is redirected."
        if remove
        else f"Ports {ports} go to port {proxy.port}, except for group {group}."
    )


def _iptables(program: str, *arguments: str, given: str = "", check: bool = True) -> bool:
    path = shutil.which(program, path=f"{os.environ.get('PATH', '')}:/usr/sbin:/sbin")
    if path is None:
        raise UserError(
            f"{program} is not installed. Install iptables, or use the image's `redirect` target."
        )
    done = subprocess.run([path, *arguments], input=given, capture_output=True, text=True, check=False)
    if check and done.returncode:
        raise UserError(
            f"{program} failed: {excerpt(done.stderr, 300)} Run this as root, with CAP_NET_ADMIN."
        )
    return done.returncode == 0
