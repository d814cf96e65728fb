"""10,000 HTTP/2 POSTs through the proxy to nginx, which sends GOAWAY at every 1,000th by default.

Run it from the project's root: `python -m benchmarks.proxy.goaway`. It fails if a reply is lost or a POST is repeated.
"""

import os
import sys
import tempfile
import time
from pathlib import Path

from stormproxy.network.certificates import create_authority, issue
from tests.support.nginx import NGINX, nginx, post_many, times_processed
from tests.support.proxy import Proxy
from tests.support.raw_http import connect_through

COUNT = 10_000


def is_sound(folder, at_once):
    authority = create_authority("benchmark")
    (folder / "ca.pem").write_bytes(authority.certificate_pem)
    (folder / "server.pem").write_bytes(issue(authority, "127.0.0.1").private_pem)
    with (
        nginx(folder, folder / "server.pem") as url,
        Proxy("--upstream-ca", folder / "ca.pem", "--state-dir", folder / "state") as proxy,
        connect_through(proxy, url, ["h2"]) as peer,
    ):
        began = time.monotonic()
        answered = post_many(peer, url, COUNT, at_once)
        seconds = time.monotonic() - began
    once = times_processed(folder).get(1, 0)
    print(
        f"{at_once} at once: of {COUNT:,}, {answered:,} answered and {once:,} processed once, in {seconds:.0f} s"
    )
    return answered == once == COUNT


if __name__ == "__main__":
    if not NGINX:
        sys.exit("This needs nginx: apt-get install nginx-light")
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name.startswith("STORMPROXY_"):
            del os.environ[name]
    results = []
    for at_once in (1, 100):
        with tempfile.TemporaryDirectory(prefix="bench-") as name:
            results.append(is_sound(Path(name), at_once))
    sys.exit(not all(results))
