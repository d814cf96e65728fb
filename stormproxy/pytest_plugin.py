"""The `storm` fixture and marker. Nothing else of stormproxy's is imported until a test uses one."""

from __future__ import annotations

from collections.abc import Generator, Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from stormproxy.testing import BackgroundProxy, Storm

_STORM = pytest.StashKey["Storm"]()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addini("storm_upstream_ca", "An authority that stormproxy also trusts for backends.")


def pytest_configure(config: pytest.Config) -> None:
    usage = (
        "storm(*profiles, rules=(), seed=0, tools=None, require_faults=True): run the test under these faults"
    )
    config.addinivalue_line("markers", usage)


def pytest_itemcollected(item: pytest.Item) -> None:
    # First, so that clients which other fixtures make find the proxy's variables.
    if isinstance(item, pytest.Function) and (
        "storm" in item.fixturenames or item.get_closest_marker("storm")
    ):
        item.fixturenames = ["storm", *(name for name in item.fixturenames if name != "storm")]


@pytest.fixture(scope="session")
def _storm_proxy(pytestconfig: pytest.Config) -> Iterator[BackgroundProxy]:
    from stormproxy.testing import BackgroundProxy

    authority = pytestconfig.getini("storm_upstream_ca")
    with BackgroundProxy(pytestconfig.rootpath / authority if authority else None) as proxy:
        yield proxy


@pytest.fixture
def storm(request: pytest.FixtureRequest, _storm_proxy: BackgroundProxy) -> Iterator[Storm]:
    """Sends the test's HTTP traffic through a stormproxy, to apply faults to it and to look at it."""
    from stormproxy.testing import Storm

    storm = request.node.stash[_STORM] = Storm(_storm_proxy, request.node.nodeid, request.config.rootpath)
    marker = request.node.get_closest_marker("storm")
    with pytest.MonkeyPatch.context() as patch:
        for name, value in storm.env.items():
            patch.setenv(name, value)
        try:
            storm.apply(*marker.args, **marker.kwargs) if marker else storm.clear()
            yield storm
        finally:
            storm.finish()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, object, object]:
    try:
        result = yield
    except Exception:
        if storm := item.stash.get(_STORM, None):
            item.add_report_section("call", "stormproxy", storm.timeline())
        raise
    if (storm := item.stash.get(_STORM, None)) and (doubts := storm.doubts()):
        pytest.fail("\n".join(["stormproxy: this test proved nothing.", *doubts]), pytrace=False)
    return result
