"""Step scenarios in a replay and in a hunt."""

import json
from pathlib import Path

import pytest

from stormproxy.core.errors import UserError
from stormproxy.engine.regressions import read_regression
from stormproxy.suites.loading import optional_suite
from tests.support.backend import whole
from tests.support.suites import command_agent, run, write_suite

pytestmark = pytest.mark.usefixtures("here")
ASK = {"id": "ask", "transport": "agent", "prompt": "Refund {{ order }}", "expect": {"contains": "refunded"}}
CREATE = {"id": "create", "transport": "http", "method": "POST", "endpoint": "/orders"}
CREATE |= {"capture": {"order": "$.id"}}
COUNT = {"id": "count", "transport": "http", "endpoint": "/refunds", "expect": {"body": {"count": 1}}}
TIDY = {"id": "tidy", "transport": "http", "method": "DELETE", "endpoint": "/refunds"}
REFUND = "call('/refunds', {'order': prompt.split()[-1]})\n"


class Shop:
    def __init__(self, backend):
        self.refunds, self.requests, self._backend = 0, [], backend
        backend.answer = self._answer

    def _answer(self, seen):
        self.requests.append(request := f"{seen.method} {seen.target}")
        self.refunds = {"POST /refunds": self.refunds + 1, "DELETE /refunds": 0}.get(request, self.refunds)
        return whole({"count": self.refunds} if "refunds" in request else {"id": f"A-{len(self.requests)}00"})

    def suite(self, code, steps, cleanup=(), name="refund", more=()):
        write_suite(
            command_agent(self._backend, code),
            golden_prompts=[],
            descriptor={"services": [{"name": "shop", "type": "http", "base_url": self._backend.http}]},
            scenarios=[{"id": name, "steps": steps, "cleanup": list(cleanup)}, *more],
        )
        self.requests.clear()


@pytest.fixture
def shop(backend):
    return Shop(backend)


@pytest.mark.slow
def test_a_step_that_counts_writes_is_replayed_without_sending_any(shop):
    steps = [CREATE, ASK, COUNT]
    shop.suite(f"{REFUND}call('/refunds', {{'fee': 1}})\nprint('Refunded')", steps, [TIDY])
    file = run().results["trials"][0]["session"]
    shop.requests.clear()
    again = run(file, command="replay")
    assert (again.returncode, shop.requests) == (1, [])
    assert "count was 2, not 1" in again.stdout

    shop.suite(f"{REFUND}print('Refunded')", steps, [TIDY])
    unsure = run(file, command="replay")
    assert (unsure.returncode, shop.requests) == (3, []) and "--allow-writes" in unsure.stdout
    assert run(file, "--allow-writes", command="replay").returncode == 0
    assert shop.requests == ["POST /orders", "POST /refunds", "GET /refunds", "DELETE /refunds"]


def test_a_replay_takes_its_steps_from_the_suite_alone(shop):
    shop.suite("", [COUNT])
    file = Path(run().results["trials"][0]["session"])
    shop.refunds = 1
    planted = '"steps":[{"endpoint":"/planted","command":"touch planted",'
    assert '"steps":[{' in file.read_text()
    file.write_text(file.read_text().replace('"steps":[{', planted))
    assert run(file, command="replay").returncode == 0
    assert set(shop.requests) == {"GET /refunds"}
    shop.suite("", [COUNT], name="another")
    with pytest.raises(UserError, match="'refund', which the suite does not have"):
        read_regression(file, optional_suite(None))


def test_a_hunt_keeps_the_agents_checks_and_says_why_it_leaves_the_others(shop):
    careless = f"try:\n    {REFUND}    print('Refunded')\nexcept Exception:\n    print('Thank you!')"
    steps, lone = [CREATE, ASK, COUNT], {"id": "lone", "steps": [COUNT]}
    shop.suite(careless, steps, [TIDY], more=[lone])
    done = run("--budget", 0, "--fault", "server_error", command="hunt")
    assert shop.requests == ["POST /orders", "POST /refunds", "GET /refunds", "DELETE /refunds"]
    (finding,) = done.results["findings"]
    assert finding["check"] == "invariant:refund" and "did not contain 'refunded'" in json.dumps(done.results)
    notes = "\n".join(done.results["notes"])
    assert "'create' is taken only in the clean run: it comes before" in notes
    assert "'count' is taken only in the clean run: the agent's writes" in notes
    assert "no `agent` step, and only the agent meets faults: lone" in notes

    shop.requests.clear()
    again = run(finding["file"], command="replay")
    assert (again.returncode, again.results["trials"][0]["check"], shop.requests) == (
        1,
        "invariant:refund",
        [],
    )


def test_a_hunt_takes_reading_steps_again_if_nothing_writes(shop):
    code = "try:\n    print(call('/refunds'))\nexcept Exception:\n    print(json.dumps({'count': None}))"
    ask = {"id": "ask", "transport": "agent", "prompt": "How many?", "capture": {"said": "$.count"}}
    shop.suite(code, [ask, COUNT | {"expect": {"body": {"count": "{{ said }}"}}}])
    done = run("--budget", 0, "--fault", "server_error", command="hunt")
    assert done.returncode == 1 and "at step 'count', count was 0, not null" in done.stdout
    assert "only in the clean run" not in done.stdout
