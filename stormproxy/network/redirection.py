"""Linux's redirection of outgoing connections, for clients that ignore the proxy variables."""

import socket
import struct
from collections.abc import Sequence

from stormproxy.network.addresses import Address

_SO_ORIGINAL_DST = 80
_CHAIN = "STORMPROXY"
JUMP = ("OUTPUT", "-p", "tcp", "-j", _CHAIN)


def original_destination(client: socket.socket) -> Address | None:
    """Where a redirected connection was going, or None if the client connected to us directly."""
    try:
        port, packed = struct.unpack_from("!2xH4s", client.getsockopt(socket.SOL_IP, _SO_ORIGINAL_DST, 16))
        original = Address(socket.inet_ntoa(packed), port)
        return None if original == client.getsockname()[:2] else original
    except OSError:
        return None


def rules(ports: Sequence[int], proxy_port: int, group: int) -> str:
    """The input for `iptables-restore --noflush`, which replaces our chain and leaves the others."""
    lines = [f"-A {_CHAIN} -p tcp --dport {port} -j REDIRECT --to-ports {proxy_port}" for port in ports]
    exempt = f"-A {_CHAIN} -m owner --gid-owner {group} -j RETURN"
    return "\n".join(["*nat", f":{_CHAIN} - [0:0]", exempt, *lines, "COMMIT", ""])
