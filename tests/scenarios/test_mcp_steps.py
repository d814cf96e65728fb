"""MCP steps on each transport. `make test` runs these on version 2 of the SDK, `make test-lowest` on version 1."""

import shlex
import sys
from contextlib import chdir
from pathlib import Path

import pytest
import yaml

from stormproxy.network.addresses import free_port
from tests.support.suites import run

SERVICE = [sys.executable, str(Path(__file__).with_name("counter_service.py"))]
TRANSPORTS = ["stdio", "http", "sse"]


def call(service, tool, expect=None, **params):
    step = {"id": tool, "transport": "mcp", "service": service, "tool": tool, "params": params}
    return {**step, "timeout_seconds": 40, "expect": expect or {"body": {"result": "done"}}}


def counting(service):
    steps = [
        call(service, "add", {"body": {"total": 2}}, name=service, amount=2),
        call(service, "add", {"body": {"total": 5}}, name=service, amount=3),
        call(service, "total_as_text", {"body": {"total": 5}}, name=service),
        call(service, "total_as_text", {"body": {"success": False}}, name="unknown"),
    ]
    return {"id": f"count-{service}", "steps": [step | {"id": f"s{n}"} for n, step in enumerate(steps)]}


@pytest.fixture(scope="module")
def done(tmp_path_factory):
    """One run holds every scenario, since a run and its server take seconds to start."""
    port, folder = free_port(), tmp_path_factory.mktemp("mcp-steps")
    url, auth = f"http://127.0.0.1:{port}", {"type": "bearer", "env_var": "MY_LOGIN"}
    services = {
        "stdio": {"command": [*SERVICE, "stdio"]},
        "http": {"mcp_url": f"{url}/mcp", "auth": auth},
        "sse": {"mcp_url": f"{url}/sse", "auth": auth},
        "no-login": {"mcp_url": f"{url}/mcp"},
        "no-server": {"mcp_url": f"http://127.0.0.1:{free_port()}/mcp"},
        "no-sse-server": {"mcp_url": f"http://127.0.0.1:{free_port()}/sse"},
        "exits": {"command": [sys.executable, "-c", "input()"]},
    }
    descriptor = {
        "services": [{"name": name, "type": "mcp", **fields} for name, fields in services.items()],
        "startup": {"command": shlex.join([*SERVICE, "serve", str(port)]), "health_check": f"{url}/health"},
    }
    scenarios = [
        *map(counting, TRANSPORTS),
        *(
            {"id": name, "steps": [call(name, "touch", name="x")]}
            for name in services
            if name not in TRANSPORTS
        ),
        {"id": "crash", "steps": [call("stdio", "crash")]},
        {
            "id": "dropped",
            "steps": [call("http", "drop_connection")],
            "cleanup": [call("http", "touch", name=str(folder / "cleaned"))],
        },
    ]
    (folder / "stormproxy.yaml").write_text(
        yaml.safe_dump({"descriptor": descriptor, "scenarios": scenarios})
    )
    with chdir(folder):
        done = run("--start-services", env={"MY_LOGIN": "open-sesame-1234"})
    done.folder = folder
    return done


def evidence(done, name):
    return " ".join(done.trials[name]["evidence"])


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_steps_share_a_server_and_read_objects_text_and_errors(done, transport):
    assert done.outcomes[f"count-{transport}"] == "passed", done.stdout


@pytest.mark.parametrize("service", ["no-login", "no-server", "no-sse-server", "exits"])
def test_a_service_that_cannot_be_reached_is_inconclusive(done, service):
    assert done.outcomes[service] == "inconclusive"
    assert f"cannot reach the MCP service '{service}'" in evidence(done, service)


@pytest.mark.parametrize("scenario", ["crash", "dropped"])
def test_a_broken_connection_fails_the_step_without_waiting_for_its_timeout(done, scenario):
    assert done.outcomes[scenario] == "wrong"
    assert "it failed: " in evidence(done, scenario)


def test_cleanup_reaches_the_server_after_a_broken_connection(done):
    assert (done.folder / "cleaned").exists(), done.stdout
