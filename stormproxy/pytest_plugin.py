"""The `storm` fixture and marker. Nothing else of stormproxy's is imported until a test uses one."""

from __future__ import annotations

import subprocess
import sys
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from stormproxy.testing import BackgroundProxy, Storm

_STORM = pytest.StashKey["Storm"]()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addini("storm_upstream_ca", "An authority that stormproxy also trusts for backends.")
    parser.addini("storm_regressions", "A folder of findings' files, each of which becomes a test.")
    parser.addini("storm_suite", "The suite whose agent they are run against.", default="stormproxy.yaml")


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.File | None:
    config = parent.config
    if file_path.suffix == ".jsonl" and (folder := config.getini("storm_regressions")):
        is_ours = file_path.is_relative_to((config.rootpath / folder).resolve())
        return RegressionFile.from_parent(parent, path=file_path) if is_ours else None
    return None


class RegressionFile(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        yield RegressionItem.from_parent(self, name="replay")


class RegressionItem(pytest.Item):
    def runtest(self) -> None:
        suite = self.config.rootpath / self.config.getini("storm_suite")
        command = [sys.executable, "-P", "-m", "stormproxy", "replay", "-q", "-c", str(suite), str(self.path)]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if done.returncode:
            pytest.fail(done.stdout + done.stderr, pytrace=False)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.path.stem


def pytest_configure(config: pytest.Config) -> None:
    usage = (
        "storm(*profiles, rules=(), seed=0, tools=None, require_faults=True): run the test under these faults"
    )
    config.addinivalue_line("markers", usage)


def pytest_itemcollected(item: pytest.Item) -> None:
    # The `storm` fixture goes first, so that clients which other fixtures make find the proxy's variables.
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
    """Sends the test's model and tool calls through a stormproxy, to apply faults to it and to look at it."""
    from stormproxy.testing import Storm

    storm = request.node.stash[_STORM] = Storm(_storm_proxy, request.node.nodeid, request.config.rootpath)
    markers = list(request.node.iter_markers("storm"))[::-1]
    options = {name: value for marker in markers for name, value in marker.kwargs.items()}
    options["rules"] = [rule for marker in markers for rule in marker.kwargs.get("rules", ())]
    with pytest.MonkeyPatch.context() as patch:
        for name, value in storm.env.items():
            patch.setenv(name, value)
        try:
            storm.apply(*(profile for marker in markers for profile in marker.args), **options)
            yield storm
        finally:
            storm.close()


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
