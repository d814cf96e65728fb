"""`stormproxy` with no subcommand: the proxy itself."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from stormproxy import __version__
from stormproxy.cli.options import (
    Control,
    ControlToken,
    Listen,
    NoProbe,
    Profiles,
    ProxyAuth,
    RedactAlso,
    RedactKeep,
    Seed,
    StateDirectory,
    UpstreamCa,
    each,
    option,
)
from stormproxy.core.errors import UserError
from stormproxy.proxy.startup import begin_loading


class LogFormat(StrEnum):
    TEXT = "text"
    JSON = "json"


class Pace(StrEnum):
    INSTANT = "instant"
    RECORDED = "recorded"


def proxy(
    context: typer.Context,
    profile: Profiles = None,
    seed: Seed = None,
    record: Annotated[
        Path | None, option("--record", "Record here, not in STATE_DIR/sessions.", metavar="FILE")
    ] = None,
    no_record: Annotated[bool, option("--no-record", "Write no session file.")] = False,
    disk_budget: Annotated[
        str | None,
        option(
            "--disk-budget",
            "Delete the oldest sessions beyond this. [default: 1GB in STATE_DIR]",
            metavar="SIZE",
        ),
    ] = None,
    replica: Annotated[
        str | None,
        option(
            "--replica", "This proxy's name in sessions and spans. [default: HOSTNAME:PORT]", metavar="NAME"
        ),
    ] = None,
    redact: Annotated[
        list[str] | None,
        option("--redact", "Also remove what this matches. May be repeated.", metavar="REGEX"),
    ] = None,
    redact_keep: RedactKeep = None,
    redact_also: RedactAlso = None,
    mask_personal: Annotated[
        bool, option("--mask-personal", "Also remove emails, phone and card numbers and the like.")
    ] = False,
    no_bodies: Annotated[
        bool, option("--no-bodies", "Record no body. Such a session cannot be replayed.")
    ] = False,
    replay: Annotated[
        Path | None, option("--replay", "Answer from a session, and never dial out.", metavar="FILE")
    ] = None,
    pace: Annotated[Pace, option("--pace", "How fast a replay answers.")] = Pace.INSTANT,
    volatile: Annotated[
        list[str] | None,
        option("--volatile", "A field that a replay ignores. May be repeated.", metavar="FIELD"),
    ] = None,
    listen: Listen = None,
    control: Control = None,
    reverse: Annotated[
        list[str] | None,
        option(
            "--reverse", "Serve URL on PORT, for a client's base URL. May be repeated.", metavar="PORT=URL"
        ),
    ] = None,
    transparent: Annotated[
        bool, option("--transparent", "Also serve connections that `stormproxy redirect` sends.")
    ] = False,
    intercept: Annotated[
        list[str] | None,
        option("--intercept", "Tunnel every host but these. May be repeated.", metavar="HOST"),
    ] = None,
    no_probe: NoProbe = False,
    proxy_auth: ProxyAuth = None,
    no_proxy_auth: Annotated[bool, option("--no-proxy-auth", "Off loopback, serve anyone.")] = False,
    control_token: ControlToken = None,
    drain: Annotated[
        str, option("--drain", "How long SIGTERM waits for open requests.", metavar="TIME")
    ] = "20s",
    export_ca: Annotated[
        Path | None,
        option("--export-ca", "Write the roots that the agent should trust here.", metavar="FILE"),
    ] = None,
    upstream_ca: UpstreamCa = None,
    state_dir: StateDirectory = None,
    log_format: Annotated[LogFormat, option("--log-format", "How exchanges are logged.")] = LogFormat.TEXT,
    otlp: Annotated[
        str | None, option("--otlp", "Send a span for each call to this OTLP/HTTP receiver.", metavar="URL")
    ] = None,
    otlp_bodies: Annotated[bool, option("--otlp-bodies", "Put redacted bodies in the spans.")] = False,
    mark_injected: Annotated[
        bool, option("--mark-injected", "Name a reply's faults in an x-stormproxy-fault header.")
    ] = False,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """A chaos proxy for AI agents. Try `stormproxy demo` first.

    With no subcommand it runs the proxy; with `-- COMMAND` it also runs the command through it.
    Each option is also a variable, such as STORMPROXY_PROFILE.
    """
    if version:
        print(f"stormproxy {__version__}")
        raise typer.Exit
    if context.invoked_subcommand:
        _pass_options_on(context, context.invoked_subcommand)
        return
    command: list[str] | None = context.obj
    if command == []:
        raise UserError("nothing follows `--`. Name the command to run: stormproxy -- python agent.py")
    if record and no_record:
        raise UserError("--record and --no-record contradict each other. Leave one out.")
    if otlp_bodies and not otlp:
        raise UserError("--otlp-bodies needs a receiver. Name one with --otlp URL.")

    begin_loading()
    from stormproxy.cli import values
    from stormproxy.cli.serving import serve
    from stormproxy.core.seeds import fresh_seed
    from stormproxy.network.addresses import ANY_PORT, DEFAULT_CONTROL, DEFAULT_LISTEN, Address, parse_reverse
    from stormproxy.proxy.settings import Settings
    from stormproxy.redaction.masking import Mask
    from stormproxy.redaction.redactor import RedactionSettings
    from stormproxy.rules.loading import find_profile
    from stormproxy.session.reader import header_of

    recorded = header_of(replay) if replay else None
    settings = Settings(
        seed=fresh_seed() if seed is None else seed,
        profiles=tuple(map(find_profile, each(profile))),
        listen=Address.parse(listen, "--listen") if listen else ANY_PORT if command else DEFAULT_LISTEN,
        control=Address.parse(control, "--control") if control else ANY_PORT if command else DEFAULT_CONTROL,
        reverse=tuple(map(parse_reverse, each(reverse))),
        transparent=transparent,
        intercept=tuple(map(values.host_glob, each(intercept))),
        credentials=values.credentials(proxy_auth),
        control_token=(control_token or "").strip() or None,
        drain_seconds=values.duration("--drain", drain),
        disk_budget=values.size("--disk-budget", disk_budget) if disk_budget else None,
        replica=(replica or "").strip() or None,
        bodies=not no_bodies,
        probes=bool(command and not no_probe and (recorded is None or recorded.probe)),
        redaction=RedactionSettings(
            Mask(values.patterns(context, redact), personal=mask_personal),
            values.field_rules(redact_keep, redact_also) | (recorded.redact if recorded else None),
            command or (),
        ),
        export_ca=export_ca,
        state_dir=state_dir,
        # A replay contacts no backend, so it needs no CA file, and that file may no longer exist.
        upstream_ca=None if replay else upstream_ca,
        record=record or not no_record,
        replay=replay,
        volatile=tuple(each(volatile)),
        paced=pace is Pace.RECORDED,
        otlp=values.traces_url(otlp) if otlp else None,
        otlp_bodies=otlp_bodies,
        marks_injected=mark_injected,
    )
    for address in (settings.listen, *dict(settings.reverse)):
        if not (address.is_private or proxy_auth or no_proxy_auth):
            raise UserError(
                f"anyone who can reach {address} could send requests through the proxy. "
                "Give it --proxy-auth USER:PASSWORD, or accept that with --no-proxy-auth."
            )
    raise typer.Exit(serve(settings, command, as_json=log_format is LogFormat.JSON))


def _pass_options_on(context: typer.Context, name: str) -> None:
    """Make `stormproxy --seed 1 run` mean `stormproxy run --seed 1`. An option that `run` lacks is an error."""
    if context.obj is not None and name not in ("hunt", "replay"):
        raise UserError(f"`{name}` takes no `-- COMMAND`. Leave out one or the other.")
    given = {
        key: value
        for key, value in context.params.items()
        if (source := context.get_parameter_source(key)) and source.name == "COMMANDLINE"
    }
    subcommand = context.command.get_command(context, name)  # type: ignore[attr-defined]
    for key in given.keys() - {parameter.name for parameter in subcommand.params}:
        raise UserError(f"`{name}` has no option --{key.replace('_', '-')}. See `stormproxy {name} --help`.")
    context.default_map = {name: given}
