"""`stormproxy doctor`."""

import os
import shutil
import sys
from typing import Annotated

import typer

from stormproxy.cli.options import EXIT_FAILED, Listen, StateDirectory, option
from stormproxy.core.errors import UserError
from stormproxy.core.text import printable


def doctor(
    python: Annotated[
        str | None, option("--python", "The agent's Python. [default: stormproxy's own]", metavar="PROGRAM")
    ] = None,
    listen: Listen = None,
    state_dir: StateDirectory = None,
) -> None:
    """Try the installed HTTP clients and SDKs: which would bypass the proxy, or distrust its CA?

    Exits 1 if one that follows the proxy variables did not get through.
    """
    import asyncio

    from stormproxy.doctor.examination import examine, points_at
    from stormproxy.network.addresses import DEFAULT_LISTEN, Address

    program = shutil.which(python or sys.executable)
    if program is None:
        raise UserError(f"--python: {python} is not a program. Name one, such as .venv/bin/python.")
    address = Address.parse(listen, "--listen") if listen else DEFAULT_LISTEN
    variables = (
        "this shell's proxy variables"
        if points_at(address, os.environ)
        else "the variables of `stormproxy env`"
    )
    print(
        printable(f"Trying the clients of {program} on loopback, with {variables}."), end="\n\n", flush=True
    )
    diagnoses = asyncio.run(examine(program, address, state_dir))
    for each in diagnoses:
        print(printable(f"  {each.status:<10} {each.client:<22} {each.advice}".rstrip()))
    if any(each.status != "ok" and not each.is_expected for each in diagnoses):
        print("\nThe set-up needs mending: some traffic would never meet a fault.")
        raise typer.Exit(EXIT_FAILED)
    print("\nThe set-up works. A client that bypasses matters only if your agent uses it that way.")
