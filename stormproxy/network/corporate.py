"""The proxy that our own connections must go through, if the environment names one."""

import base64
import http.client
import ipaddress
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from urllib.parse import unquote, urlsplit

from stormproxy.core.errors import UserError
from stormproxy.network.addresses import DEFAULT_LISTEN, Address, is_loopback, is_same_place
from stormproxy.network.environment import inherited_routing

_ROUTING_VARIABLES = ("http_proxy", "https_proxy", "all_proxy", "no_proxy")
SERVER_NAME = "stormproxy"


@dataclass(frozen=True)
class Hop:
    address: Address
    tls: bool
    authorization: str | None
    url: str

    def __str__(self) -> str:
        return f"{'https' if self.tls else 'http'}://{self.address}"


class CorporateProxy:
    def __init__(self, environment: Mapping[str, str], own: Iterable[Address] = ()) -> None:
        routing = inherited_routing(environment)
        self._exempt = routing["no_proxy"].lower().replace(",", " ").split()
        named = {
            scheme: _read_hop(scheme, url)
            for scheme in ("http", "https")
            if (url := routing[f"{scheme}_proxy"])
        }
        ours = {hop for hop in set(named.values()) if _is_stormproxy(hop.address, list(own))}
        self.hops = {scheme: hop for scheme, hop in named.items() if hop not in ours}

    def hop_for(self, scheme: str, destination: Address) -> Hop | None:
        hop = self.hops.get(scheme)
        if hop is None or is_loopback(destination.host):
            return None
        return None if any(_exempts(entry, destination) for entry in self._exempt) else hop


def direct_environment() -> dict[str, str]:
    """Our own environment, with a corporate proxy kept and any stormproxy left out."""
    hops = CorporateProxy(os.environ).hops
    routing = {f"{scheme}_proxy": hop.url for scheme, hop in hops.items()}
    routing |= {"no_proxy": inherited_routing(os.environ)["no_proxy"]} if hops else {}
    kept = {name: value for name, value in os.environ.items() if name.lower() not in _ROUTING_VARIABLES}
    return kept | routing | {name.upper(): value for name, value in routing.items()}


@contextmanager
def without_stormproxy() -> Iterator[None]:
    """Temporarily remove stormproxy from the proxy variables, for a library whose requests must meet no fault."""
    before, direct = dict(os.environ), direct_environment()
    for name in before.keys() - direct.keys():
        del os.environ[name]
    os.environ.update(direct)
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(before)


def _read_hop(scheme: str, text: str) -> Hop:
    text = text.strip() if "://" in text else f"http://{text.strip()}"
    try:
        url = urlsplit(text)
        if url.scheme in ("http", "https") and url.hostname:
            credentials = f"{unquote(url.username or '')}:{unquote(url.password or '')}"
            authorization = (
                f"Basic {base64.b64encode(credentials.encode()).decode()}" if url.username else None
            )
            return Hop(Address.of_url(text)[1], url.scheme == "https", authorization, text)
    except ValueError:
        pass
    raise UserError(
        f"{scheme.upper()}_PROXY (or ALL_PROXY) is not an http:// or https:// address, and stormproxy can "
        "chain to no other kind. Correct it or unset it."
    )


def _is_stormproxy(address: Address, own: list[Address]) -> bool:
    """Whether a proxy variable was exported for us, or for another stormproxy with faults of its own."""
    if any(is_same_place(address, listener) for listener in own):
        return True
    if not is_loopback(address.host):
        return False
    connection = http.client.HTTPConnection(address.host, address.port, timeout=2)
    try:
        connection.request("OPTIONS", "*")
        return connection.getresponse().getheader("server") == SERVER_NAME
    except ConnectionRefusedError:
        return address.port == DEFAULT_LISTEN.port
    except (OSError, http.client.HTTPException):
        return False
    finally:
        connection.close()


def _exempts(entry: str, destination: Address) -> bool:
    host = destination.host.lower().rstrip(".")
    try:
        return ipaddress.ip_address(host) in ipaddress.ip_network(entry.strip("[]"), strict=False)
    except ValueError:
        domain = entry.removesuffix(f":{destination.port}").lstrip("*.").strip("[]")
        return entry == "*" or host == domain or host.endswith(f".{domain}")
