from contextlib import closing
from pathlib import Path

import pytest

from stormproxy.network.probing import Probe
from stormproxy.probe import hooks


@pytest.fixture
def probe(proxy, here):
    """A probe for the shared proxy. It is off in this process until a test calls `hooks.install`."""
    with closing(Probe(proxy.url, Path(proxy.env["SSL_CERT_FILE"]).with_name("ca.pem"), here)) as made:
        yield made
        hooks.install({})
