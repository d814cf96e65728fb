"""Names a proxy, so that the sessions and spans of several can be told apart."""

import socket

from stormproxy.network.addresses import Address

_USUAL_HOSTS = ("", "127.0.0.1", "localhost", "0.0.0.0", "::")


def replica_name(listen: Address) -> str:
    """The host's name, which is the pod's on Kubernetes, and as much of the address as sets the proxy apart there."""
    host = socket.gethostname()
    return f"{host}:{listen.port}" if listen.host in _USUAL_HOSTS else f"{host}/{listen}"
