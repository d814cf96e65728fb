"""`stormproxy control`: the control API, from a shell."""

import json
from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from stormproxy.cli.options import EXIT_FAILED, ControlToken, each, option
from stormproxy.core.errors import UserError
from stormproxy.core.text import plural, printable
from stormproxy.wire.json_values import Object, object_at, parse, serialise, text_at

app = typer.Typer(
    help="See and change what a running proxy does.", rich_markup_mode=None, no_args_is_help=True
)
AsJson = Annotated[bool, typer.Option("--json", help="Print the status as JSON.")]
Controls = Annotated[
    list[str] | None,
    option(
        "--control",
        "A proxy's control address, or a name for several. May be repeated. [default: 127.0.0.1:8090]",
        metavar="HOST:PORT",
    ),
]


@app.command()
def status(control: Controls = None, control_token: ControlToken = None, as_json: AsJson = False) -> None:
    """Show the profiles in force, how far their rules have got, and the session file."""
    _call_each(control, control_token, as_json, "GET", "/v1/status")


@app.command()
def apply(
    profiles: Annotated[list[str], typer.Argument(metavar="NAME|FILE...", show_default=False)],
    duration: Annotated[
        str | None, typer.Option("--for", metavar="TIME", help="Then go back to the rules from before.")
    ] = None,
    control: Controls = None,
    control_token: ControlToken = None,
    as_json: AsJson = False,
) -> None:
    """Replace the profiles in force. A file is read here, and sent."""
    from stormproxy.rules.loading import load_profile

    given = [
        load_profile(name).as_written() if Path(name).suffix or "/" in name else name
        for name in each(profiles)
    ]
    _call_each(control, control_token, as_json, "PUT", "/v1/profiles", {"profiles": given, "for": duration})


@app.command()
def clear(control: Controls = None, control_token: ControlToken = None, as_json: AsJson = False) -> None:
    """Stop every fault, and release the requests that are hung or stalled."""
    _call_each(control, control_token, as_json, "DELETE", "/v1/profiles")


@app.command("new-session")
def new_session(
    control: Controls = None, control_token: ControlToken = None, as_json: AsJson = False
) -> None:
    """Close the session file, and start another."""
    _call_each(control, control_token, as_json, "POST", "/v1/session")


@app.command()
def ready(control: Controls = None) -> None:
    """Exit 0 if every proxy takes traffic, and 1 if not. For a container's health check."""
    are_ready = all(_send(url, "GET", "/readyz") == b"ok\n" for url in control_urls(control))
    raise typer.Exit(0 if are_ready else EXIT_FAILED)


def control_urls(control: list[str] | None) -> list[str]:
    """One for each proxy. A name with several addresses means all of them."""
    from stormproxy.network.addresses import DEFAULT_CONTROL, Address
    from stormproxy.network.resolving import every_address

    addresses = [Address.parse(address, "--control") for address in each(control)] or [DEFAULT_CONTROL]
    return list(dict.fromkeys(found.url for address in addresses for found in every_address(address)))


def _send(url: str, method: str, path: str, body: object = None, token: str | None = None) -> bytes:
    # This uses http.client because httpx is slow to import, and `control clear` must stop faults quickly.
    import http.client

    headers = {"authorization": f"Bearer {token.strip()}"} if token else {}
    try:
        with closing(http.client.HTTPConnection(url.removeprefix("http://"), timeout=10)) as connection:
            connection.request(method, path, None if body is None else serialise(body), headers)
            return connection.getresponse().read()
    except (OSError, ValueError, http.client.HTTPException):
        return b""


def _call_each(
    control: list[str] | None, token: str | None, as_json: bool, method: str, path: str, body: object = None
) -> None:
    """Call all the proxies at once, so that one that is down does not delay the others."""
    from concurrent.futures import ThreadPoolExecutor

    urls = control_urls(control)
    with ThreadPoolExecutor(len(urls)) as pool:
        states = dict(
            zip(urls, pool.map(lambda url: _call(url, token, method, path, body), urls), strict=True)
        )
    # A proxy that listens on IPv4 and on IPv6 is reported once.
    urls = sorted({states[url].get("instance", url): url for url in reversed(urls)}.values(), key=urls.index)
    states = {url: states[url] for url in urls}
    errors = {url: state["error"] for url, state in states.items() if "error" in state}
    if len(urls) == 1:
        if errors:
            raise UserError(errors[urls[0]])
        print(json.dumps(states[urls[0]], indent=2) if as_json else _described(states[urls[0]]))
        return
    if as_json:
        print(json.dumps([{"control": url} | state for url, state in states.items()], indent=2))
    else:
        print(*(f"{url}\n{_described(states[url])}" for url in urls if url not in errors), sep="\n\n")
    if errors:
        lines = [f"{url}: {why}" for url, why in errors.items()]
        raise UserError("\n".join([*lines, f"{len(errors)} of {len(urls)} proxies did not do it."]))


def _call(url: str, token: str | None, method: str, path: str, body: object) -> Object:
    """The proxy's status, or an object with only an `error`."""
    answer = object_at(parse(_send(url, method, path, body, token)))
    if text_at(answer, "stormproxy"):
        return answer
    nobody = f"no stormproxy answers at {url}. Start one, or name its address with --control."
    return {"error": text_at(answer, "error") or nobody}


def _described(state: Object) -> str:
    left = "" if state["seconds_left"] is None else f", for {state['seconds_left']:.0f}s more"
    facts = [
        ("Profiles", (", ".join(state["profiles"]) or "none") + left),
        *(
            ("", "{rule} ({fault}): {matched} matched, {delivered} delivered".format(**rule))
            for rule in state["rules"]
        ),
        *(
            [("Game day", "stage {stage} of {stages}".format(**state["gameday"]))]
            if state.get("gameday")
            else []
        ),
        *(("Trial", name) for name in state["trials"]),
        ("Traffic", f"{plural(state['exchanges'], 'exchange')}, {state['open']} open"),
        ("Faults", f"{state['faults']} delivered"),
        ("Seed", state["seed"]),
        ("Recording", state["session"] or "off"),
        *(("Not loaded", error) for error in state["reload_errors"]),
    ]
    return "\n".join(printable(f"{label:<12}{value}") for label, value in facts)
