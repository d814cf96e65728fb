import os
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import settings

from stormproxy.network.certificates import create_authority, issue
from tests.support import chat
from tests.support.backend import Backend
from tests.support.proxy import Proxy

settings.register_profile("seeded", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("seeded")

_FOREIGN = ("STORMPROXY_", "OPENAI_", "ANTHROPIC_", "GOOGLE_", "GEMINI_", "AWS_", "OLLAMA_", "FORCE_COLOR")


@pytest.fixture(scope="session", autouse=True)
def isolated(tmp_path_factory):
    """No test sees the developer's keys, proxies or state folder."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.lower().endswith("_proxy") or name.startswith(_FOREIGN):
                patch.delenv(name)
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("OTEL_SDK_DISABLED", "true")
        patch.setenv("LANGSMITH_TRACING", "false")
        yield


@pytest.fixture(scope="session")
def pki(tmp_path_factory):
    folder, authority = tmp_path_factory.mktemp("pki"), create_authority("test backends")
    (folder / "ca.pem").write_bytes(authority.certificate_pem)
    (folder / "server.pem").write_bytes(
        issue(authority, "127.0.0.1", "localhost", "backend.test").private_pem
    )
    return SimpleNamespace(ca=folder / "ca.pem", server=folder / "server.pem")


@pytest.fixture
def backend(pki):
    server = Backend(pki.server)
    server.answer = chat.model_and_tool
    yield server
    server.stop()


@pytest.fixture(scope="session")
def proxy(pki, isolated):
    """Shared, since a proxy takes a second to start. `proxy.trial` gives a test rules of its own."""
    with Proxy("--upstream-ca", pki.ca, "--no-record") as running:
        yield running


@pytest.fixture
def proxied(proxy, monkeypatch):
    """The shared proxy, with the variables of `stormproxy env`, less the public roots: they load slowly."""
    roots = proxy.env["SSL_CERT_FILE"]
    for name, value in proxy.env.items():
        monkeypatch.setenv(name, str(Path(roots).with_name("ca.pem")) if value == roots else value)
    return proxy


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path
