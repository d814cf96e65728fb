"""`stormproxy control`: the control API, from a shell."""

import json
from contextlib import closing
from pathlib import Path
from typing import Annotated, Any

import typer

from stormproxy.cli.options import EXIT_FAILED, Control, ControlToken, each
from stormproxy.errors import UserError
from stormproxy.text import plural, printable
from stormproxy.wire.json_values import parse, serialise, text_at

app = typer.Typer(
    help="See and change what a running proxy does.", rich_markup_mode=None, no_args_is_help=True
)
AsJson = Annotated[bool, typer.Option("--json", help="Print the status as JSON.")]


@app.command()
def status(control: Control = None, control_token: ControlToken = None, as_json: AsJson = False) -> None:
    """Show the profiles in force, how far their rules have got, and the session file."""
    _show(_call(control, control_token, "GET", "/v1/status"), as_json)


@app.command()
def apply(
    profiles: Annotated[list[str], typer.Argument(metavar="NAME|FILE...", show_default=False)],
    duration: Annotated[
        str | None, typer.Option("--for", metavar="TIME", help="Then go back to the rules from before.")
    ] = None,
    control: Control = None,
    control_token: ControlToken = None,
    as_json: AsJson = False,
) -> None:
    """Replace the profiles in force. A file is read here, and sent."""
    from stormproxy.rules.loading import load_profile

    given = [
        load_profile(name).as_written() if Path(name).suffix or "/" in name else name
        for name in each(profiles)
    ]
    _show(_call(control, control_token, "PUT", "/v1/profiles", {"profiles": given, "for": duration}), as_json)


@app.command()
def clear(control: Control = None, control_token: ControlToken = None, as_json: AsJson = False) -> None:
    """Stop every fault, and release the requests that are hung or stalled."""
    _show(_call(control, control_token, "DELETE", "/v1/profiles"), as_json)


@app.command("new-session")
def new_session(control: Control = None, control_token: ControlToken = None, as_json: AsJson = False) -> None:
    """Close the session file, and start another."""
    _show(_call(control, control_token, "POST", "/v1/session"), as_json)


@app.command()
def ready(control: Control = None) -> None:
    """Exit 0 if the proxy takes traffic, and 1 if not. For a container's health check."""
    raise typer.Exit(0 if _send(_url(control), "GET", "/readyz") == b"ok\n" else EXIT_FAILED)


def _url(control: str | None) -> str:
    from stormproxy.network.addresses import DEFAULT_CONTROL, Address

    return (Address.parse(control, "--control") if control else DEFAULT_CONTROL).url


def _send(url: str, method: str, path: str, body: object = None, token: str | None = None) -> bytes:
    # Not httpx: this is the switch that ends an experiment, and should be quick to start.
    import http.client

    headers = {"authorization": f"Bearer {token.strip()}"} if token else {}
    try:
        with closing(http.client.HTTPConnection(url.removeprefix("http://"), timeout=10)) as connection:
            connection.request(method, path, None if body is None else serialise(body), headers)
            return connection.getresponse().read()
    except (OSError, ValueError, http.client.HTTPException):
        return b""


def _call(control: str | None, token: str | None, method: str, path: str, body: object = None) -> Any:
    answer = parse(_send(url := _url(control), method, path, body, token))
    if not text_at(answer, "stormproxy"):
        nobody = f"no stormproxy answers at {url}. Start one, or name its address with --control."
        raise UserError(text_at(answer, "error") or nobody)
    return answer


def _show(state: Any, as_json: bool) -> None:
    if as_json:
        print(json.dumps(state, indent=2))
        return
    left = "" if state["seconds_left"] is None else f", for {state['seconds_left']:.0f}s more"
    facts = [
        ("Profiles", (", ".join(state["profiles"]) or "none") + left),
        *(
            ("", "{rule} ({fault}): {matched} matched, {delivered} delivered".format(**rule))
            for rule in state["rules"]
        ),
        *(("Trial", name) for name in state["trials"]),
        ("Traffic", f"{plural(state['exchanges'], 'exchange')}, {state['open']} open"),
        ("Faults", f"{state['faults']} delivered"),
        ("Seed", state["seed"]),
        ("Recording", state["session"] or "off"),
        *(("Not loaded", error) for error in state["reload_errors"]),
    ]
    print(*(printable(f"{label:<12}{value}") for label, value in facts), sep="\n")
