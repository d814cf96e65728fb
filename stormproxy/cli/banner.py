"""What the proxy says when it is ready."""

from collections.abc import Mapping

from stormproxy import __version__
from stormproxy.core.text import plural
from stormproxy.network.addresses import DEFAULT_CONTROL, Address
from stormproxy.network.environment import INHERITED, shell_exports
from stormproxy.proxy.event_log import EventLog
from stormproxy.proxy.service import ProxyServer


def announce(service: ProxyServer, event_log: EventLog, variables: Mapping[str, str] | None) -> None:
    settings, recording = service.settings, service.interceptor.recording
    names = [profile.name for profile in service.profile_manager.profiles]
    reverse = {address.url: str(origin) for address, origin in service.listeners.reverse.items()}
    metrics = f"{service.control.url}/metrics"
    hops = sorted(set(map(str, service.listeners.shared.corporate.hops.values())))
    facts = [
        ("Proxy", service.listen.url + (", and redirected connections" if settings.transparent else "")),
        *([("Intercepts", ", ".join(settings.intercept))] if settings.intercept else []),
        *(("Reverse", f"{url} → {origin}") for url, origin in reverse.items()),
        *(("Chained to", hop) for hop in hops),
        ("Profiles", ", ".join(names) or ("none" if recording else "none, so traffic passes untouched")),
        ("Seed", str(settings.seed)),
        *([("Replaying", f"{settings.replay} ({plural(recording.size, 'exchange')})")] if recording else []),
        ("Recording", str(service.session or "off")),
        ("Metrics", metrics),
        (
            "To watch",
            "stormproxy ui" + f" --control {service.control}" * (service.control != DEFAULT_CONTROL),
        ),
        *([("Spans to", str(Address.of_url(settings.otlp)[1]))] if settings.otlp else []),
    ]
    lines = [f"stormproxy {__version__} is ready.", *(f"  {label:<11}{value}" for label, value in facts), ""]
    # The inherited variable is not printed, because it can hold a corporate proxy's password.
    shown = {name: value for name, value in (variables or {}).items() if name != INHERITED}
    if shown:
        lines += ["In the agent's shell:", *(f"  {line}" for line in shell_exports(shown)), ""]
    event_log.say(
        "ready",
        lines,
        proxy=service.listen.url,
        control=service.control.url,
        metrics=metrics,
        reverse=reverse,
        chained_to=hops,
        profiles=names,
        seed=settings.seed,
        replica=service.replica,
        session=service.session and str(service.session),
        environment=shown,
    )
    for address in (service.listen, *service.listeners.reverse):
        if not (address.is_private or settings.credentials):
            event_log.notice(f"anyone who can reach {address} can send requests through this proxy.")
    if not (service.control.is_private or settings.control_token):
        event_log.notice(
            f"{service.control} serves only metrics and probes. The control API needs --control-token."
        )
