"""Clients that ignore the proxy variables, in a network namespace of the test's own."""

import os
import shutil
import subprocess
import sys

import httpx
import pytest

from tests.support.proxy import Proxy, stormproxy, wait_for

pytestmark = pytest.mark.skipif(
    not (shutil.which("iptables") and shutil.which("node")), reason="it needs iptables and Node"
)
AIOHTTP = """
import aiohttp, asyncio, sys
async def main():
    async with aiohttp.ClientSession() as session:
        for url in sys.argv[1:]: print((await session.get(url)).status)
asyncio.run(main())
"""
FETCH = "(async () => { for (const url of process.argv.slice(1)) console.log((await fetch(url)).status) })()"


def redirect(proxy, backend, *more):
    ports = ",".join(url.rpartition(":")[2] for url in (backend.http, backend.https))
    done = stormproxy("redirect", "--ports", ports, "--listen", proxy.url, *more)
    assert done.returncode == 0, done.stderr


def test_aiohttp_and_fetch_are_caught(own_network, backend, pki):
    urls = [
        f"{url.replace('127.0.0.1', 'localhost')}/{path}"
        for url in (backend.http, backend.https)
        for path in ("up", "down")
    ]
    with Proxy("--transparent", "--upstream-ca", pki.ca, group=1337) as proxy:
        trust = {name: proxy.env[name] for name in ("SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS")}
        for _ in range(2):
            redirect(proxy, backend)
        for program in ([sys.executable, "-c", AIOHTTP], ["node", "-e", FETCH]):
            with proxy.trial(
                {"fault": "overloaded", "match": {"host": "localhost", "path": "/down"}}
            ) as trial:
                done = subprocess.run(
                    [*program, *urls], env=os.environ | trust, capture_output=True, text=True
                )
            assert done.stdout.split() == ["200", "503"] * 2, done.stderr
            assert [each["request"]["url"] for each in trial.exchanges] == urls

        with proxy.trial() as trial, proxy.client() as ordinary, httpx.Client(trust_env=False) as direct:
            assert ordinary.get(backend.https).status_code == 200
            assert direct.get(backend.http, headers={"host": "no-such-name.test"}).status_code == 200
            redirect(proxy, backend, "--remove")
            httpx.get(backend.http, trust_env=False)
        assert len(trial.exchanges) == 2


def test_a_proxy_in_the_wrong_group_says_so_and_does_not_loop(own_network, backend):
    with Proxy("--transparent") as proxy:
        redirect(proxy, backend)
        with pytest.raises(httpx.TransportError):
            httpx.get(backend.http, trust_env=False)
        wait_for(lambda: "group that the rules exempt" in proxy.output)
    assert len(proxy.exchanges()) == 2
