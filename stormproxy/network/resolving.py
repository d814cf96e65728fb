"""A name with several addresses, such as a headless Service's, stands for a server at each of them."""

import socket
from concurrent.futures import ThreadPoolExecutor

from stormproxy.network.addresses import Address

_SECONDS_TO_CONNECT = 1


def every_address(address: Address) -> list[Address]:
    """A name with one address is kept, since a gateway may route by it. So is a name that does not resolve."""
    try:
        found = socket.getaddrinfo(*address, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        return [address]
    addresses = sorted({Address(str(each[4][0]), address.port) for each in found})
    if len(addresses) < 2:
        return [address]
    if len(set(map(_is_ipv6, addresses))) == 1:
        return addresses
    # Servers often listen on only one of the two families, and the other is then no set of lost servers.
    with ThreadPoolExecutor(len(addresses)) as pool:
        answers = zip(addresses, pool.map(_accepts, addresses), strict=True)
        families = {_is_ipv6(each) for each, accepts in answers if accepts}
    return [each for each in addresses if _is_ipv6(each) in families] or [address]


def _is_ipv6(address: Address) -> bool:
    return ":" in address.host


def _accepts(address: Address) -> bool:
    try:
        socket.create_connection(address, _SECONDS_TO_CONNECT).close()
    except OSError:
        return False
    return True
