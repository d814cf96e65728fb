"""Addresses as users write them."""

import ipaddress
import socket
from dataclasses import dataclass
from typing import NamedTuple, Self
from urllib.parse import urlsplit

from stormproxy.core.errors import UserError


class Address(NamedTuple):
    host: str
    port: int

    @classmethod
    def parse(cls, text: str, option: str) -> Self:
        host, _, port = text.strip().removeprefix("http://").rstrip("/").rpartition(":")
        if not port.isdecimal() or int(port) > 65535:
            raise UserError(f"{option}: '{text}' is not an address. Write HOST:PORT, such as 127.0.0.1:8080.")
        return cls(host.strip("[]") or "127.0.0.1", int(port))

    @classmethod
    def of_url(cls, url: str) -> tuple[str, Self]:
        """The scheme, and the address."""
        parts = urlsplit(url)
        return parts.scheme, cls(parts.hostname or "", parts.port or (443 if parts.scheme == "https" else 80))

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def is_wildcard(self) -> bool:
        return self.host in ("0.0.0.0", "::")

    @property
    def is_private(self) -> bool:
        """Whether only this machine can reach a server that listens here."""
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host.lower() == "localhost"

    @property
    def url(self) -> str:
        """How a client on this machine reaches a server that listens here."""
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.host, self.host)
        return f"http://{Address(host, self.port)}"


DEFAULT_LISTEN = Address("127.0.0.1", 8080)
DEFAULT_CONTROL = Address("127.0.0.1", 8090)
ANY_PORT = Address("127.0.0.1", 0)


@dataclass(frozen=True)
class Origin:
    """The backend for requests that do not name one themselves, as on a reverse listener or in a tunnel."""

    scheme: str
    host: str
    port: int
    prefix: str = ""

    @property
    def authority(self) -> str:
        default = ":443" if self.scheme == "https" else ":80"
        return str(Address(self.host, self.port)).removesuffix(default)

    def __str__(self) -> str:
        return f"{self.scheme}://{self.authority}{self.prefix}"


def parse_reverse(text: str) -> tuple[Address, Origin]:
    listen, _, target = text.partition("=")
    try:
        url = urlsplit(target.strip())
        if url.scheme in ("http", "https") and url.hostname and not (url.query or url.username):
            scheme, backend = Address.of_url(target.strip())
            return Address.parse(listen, "--reverse"), Origin(scheme, *backend, url.path.rstrip("/"))
    except ValueError:
        pass
    raise UserError(
        "--reverse takes PORT=URL, with no query or password in the URL: 8001=https://api.openai.com"
    )


def is_loopback(host: str) -> bool:
    host = host.lower().rstrip(".")
    if host == "localhost" or host.endswith(".localhost"):
        return True
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return False
    address = getattr(address, "ipv4_mapped", None) or address
    return address.is_loopback or address.is_unspecified


def names_loopback(host_header: str) -> bool:
    """A page that reaches a local server by DNS rebinding still has its own site's name in `Host`."""
    return is_loopback(host_header.rpartition(":")[0].strip("[]") or host_header)


def is_same_place(destination: Address, listener: Address) -> bool:
    """Whether dialling the destination would reach the listener."""
    if destination.port != listener.port:
        return False
    if listener.is_wildcard:
        return is_loopback(destination.host) or destination.host == socket.gethostname()
    aliases = {"localhost", "127.0.0.1", "::1", "0.0.0.0"}
    return destination.host == listener.host or {destination.host.lower(), listener.host} <= aliases


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(ANY_PORT)
        port: int = probe.getsockname()[1]
        return port


def is_free(address: Address) -> bool:
    try:
        socket.create_server(
            address, family=socket.AF_INET6 if ":" in address.host else socket.AF_INET
        ).close()
    except OSError:
        return False
    return True
