import functools
import time

import pytest

from tests.support.backend import Backend
from tests.support.sdks import CLIENTS


@pytest.fixture(scope="session")
def provider(pki):
    """Shared, so that clients can be too: some take long to build."""
    server = Backend(pki.server)
    yield server
    server.stop()


@pytest.fixture(scope="session")
def _clients(provider):
    return functools.cache(lambda dialect, **options: CLIENTS[dialect](provider.https, **options))


@pytest.fixture
def sdk(proxied, provider, _clients):
    """Gives a dialect's official client, which knows of the proxy only through the environment."""
    provider.seen.clear()
    return _clients


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    """The clients' backoff, noted and not waited for."""
    asked, sleep = [], time.sleep
    monkeypatch.setattr(time, "sleep", lambda seconds: asked.append(seconds) or sleep(min(seconds, 0.02)))
    return asked
