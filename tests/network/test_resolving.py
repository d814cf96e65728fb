"""A name with several addresses. The resolver is a stand-in, because a test cannot add a name to the real one."""

import json
import socket
from contextlib import ExitStack

import pytest

from stormproxy.cli import control
from stormproxy.network.addresses import Address, free_port
from stormproxy.network.resolving import every_address
from tests.support.proxy import Proxy


@pytest.fixture
def resolve_to(monkeypatch):
    real = socket.getaddrinfo

    def install(*hosts):
        def getaddrinfo(host, *rest, **options):
            names = hosts if host == "proxies.test" else [host]
            return [each for name in names for each in real(name, *rest, **options)]

        monkeypatch.setattr(socket, "getaddrinfo", getaddrinfo)

    return install


def test_a_control_command_reaches_every_address_of_a_name(resolve_to, capsys):
    port, hosts = free_port(), ("127.0.0.1", "127.0.0.2")
    resolve_to(*hosts)
    with ExitStack() as stack:
        for host in hosts:
            stack.enter_context(Proxy("--no-record", "--control", f"{host}:{port}"))
        control.apply(["api_outage"], control=[f"proxies.test:{port}"], as_json=True)
    states = [(each["control"], each["profiles"]) for each in json.loads(capsys.readouterr().out)]
    assert states == [(f"http://{host}:{port}", ["api_outage"]) for host in hosts]


def test_a_family_that_nobody_listens_on_is_left_out_and_a_dead_server_is_not(resolve_to):
    resolve_to("127.0.0.1", "127.0.0.2", "::1")
    with socket.create_server(("127.0.0.1", 0)) as server:
        found = every_address(Address("proxies.test", server.getsockname()[1]))
    assert [each.host for each in found] == ["127.0.0.1", "127.0.0.2"]


def test_a_name_with_one_address_is_kept(resolve_to):
    resolve_to("127.0.0.1")
    assert every_address(Address("proxies.test", 8090)) == [Address("proxies.test", 8090)]
