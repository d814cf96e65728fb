"""Step scenarios against real services."""

import json
import shlex
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest
import yaml

from stormproxy.network.addresses import Address, free_port, is_free
from tests.support.backend import whole
from tests.support.corpus import corpus
from tests.support.postgres import postgres
from tests.support.suites import command_agent, run, run_suite

pytestmark = pytest.mark.usefixtures("here")
SERVICE = [sys.executable, str(Path(__file__).with_name("lock_service.py"))]


@pytest.fixture(scope="module")
def database():
    with postgres() as address:
        yield address


def run_steps(descriptor, scenarios, *arguments, env=None, **suite):
    Path("stormproxy.yaml").write_text(
        yaml.safe_dump({"descriptor": descriptor, "scenarios": scenarios, **suite})
    )
    return run(*arguments, env=env)


def lock_descriptor(port, stdio=False):
    url = f"http://127.0.0.1:{port}"
    return {
        "services": [
            {"name": "api", "type": "http", "base_url": url},
            {
                "name": "tools",
                "type": "mcp",
                **({"command": [*SERVICE, "stdio"]} if stdio else {"mcp_url": f"{url}/mcp"}),
            },
            {"name": "cli", "type": "cli", "command": shlex.join(SERVICE), "json_flag": "--json"},
        ],
        "state_verifiers": [{"name": "pg", "type": "postgres", "dsn_env": "DATABASE_URL"}],
        "startup": {
            "command": shlex.join([*SERVICE, "serve", str(port)]),
            "health_check": f"{url}/locks/active",
        },
    }


def step(transport, name="step", **fields):
    return {"id": name, "transport": transport, **fields}


def evidence(done, name):
    return " ".join(done.trials[name]["evidence"])


@pytest.mark.slow
def test_corpus_lock_scenarios_pass_and_fail_once_the_service_is_broken(database):
    scenarios = [str(corpus("gen-eval/evaluation/scenarios/lock-lifecycle"))]
    sound, broken = (
        run_steps(
            lock_descriptor(free_port()),
            scenarios,
            "--start-services",
            env={"DATABASE_URL": database, "BROKEN": flag},
        )
        for flag in ("", "1")
    )
    assert (sound.returncode, list(sound.outcomes.values())) == (0, ["passed"] * 11), sound.stdout
    # That one asks only for status 200.
    assert [name for name, outcome in broken.outcomes.items() if outcome != "wrong"] == ["http-lock-sweep"]
    assert "the count of rows was 0, not 1" in evidence(broken, "lock-acquire-release")


def test_every_transport_sees_one_lock_and_values_stay_data(database):
    awkward = "a b'; DROP TABLE file_locks; -- $(false) 100%"
    steps = [
        step(
            "mcp",
            "take",
            tool="acquire_lock",
            params={"file_path": "{{ path }}"},
            capture={"lock": "$.lock_id"},
        ),
        step("cli", "see", command="lock status --file-path {{ lock }}", expect={"body": {"locked": True}}),
        step(
            "http",
            "list",
            endpoint="/locks/active",
            expect={"array_contains": {"path": "$.locks", "match": awkward}},
        ),
        step(
            "db",
            "row",
            sql="SELECT * FROM file_locks WHERE file_path = '{{ lock }}' AND agent_id LIKE 'a%'",
            expect={"rows": 1},
        ),
    ]
    sneaky = "WITH gone AS (DELETE FROM file_locks RETURNING *) SELECT * FROM gone"
    scenarios = [
        {"id": "tour", "steps": steps},
        {"id": "write", "steps": [step("db", sql=sneaky, expect={"rows": 1})]},
        {
            "id": "second",
            "steps": [step("db", sql="SELECT 1; COMMIT; DELETE FROM file_locks", expect={"rows": 1})],
        },
        {"id": "after", "steps": [step("db", sql="SELECT * FROM file_locks", expect={"rows": 1})]},
    ]
    port = free_port()
    done = run_steps(
        lock_descriptor(port, stdio=True),
        scenarios,
        "--start-services",
        env={"DATABASE_URL": database},
        variables={"path": awkward},
    )
    assert done.outcomes == {"tour": "passed", "write": "wrong", "second": "wrong", "after": "passed"}, (
        done.stdout
    )
    assert "read-only" in evidence(done, "write")
    assert is_free(Address("127.0.0.1", port))


def test_flow_of_steps(backend):
    backend.answer = lambda seen: whole(
        {"id": 7, "echo": seen.target}, {"/missing": 404, "/broken": 500}.get(seen.target, 200)
    )
    with closing(sqlite3.connect("app.db", isolation_level=None)) as database:
        database.execute("CREATE TABLE audit AS SELECT 7 AS id")

    def get(path, **fields):
        return step("http", path.strip("/"), endpoint=path, **{"expect": {"status": 200}, **fields})

    audit = step("db", "audit", sql="SELECT * FROM audit WHERE id = {{ id }}", expect={"rows_gte": 1})
    scenarios = [
        {
            "id": "stops",
            "steps": [get("/a", capture={"id": "$.id"}), get("/missing"), get("/never")],
            "cleanup": [get("/tidy/{{ id }}")],
        },
        {
            "id": "typed",
            "steps": [get("/b", capture={"id": "$.id"}), get("/c", method="POST", body={"id": "{{ id }}"})],
        },
        {"id": "each", "parameters": {"size": [1, 2]}, "steps": [get("/size/{{ size }}")]},
        {"id": "verified", "steps": [get("/d", capture={"id": "$.id"}, side_effects={"verify": [audit]})]},
        {
            "id": "prohibited",
            "steps": [get("/e", capture={"id": "$.id"}, side_effects={"prohibit": [audit]})],
        },
        {"id": "blind", "steps": [get("/g", side_effects={"prohibit": [get("/broken")]})]},
        {"id": "undefined", "steps": [get("/{{ nobody }}")]},
        {"id": "idle", "steps": [step("wait", seconds=0)]},
        {"id": "down", "steps": [get("/f", service="down")]},
    ]
    descriptor = {
        "services": [
            {
                "name": "api",
                "type": "http",
                "base_url": backend.http,
                "auth": {"type": "bearer", "env_var": "MY_LOGIN"},
            },
            {"name": "down", "type": "http", "base_url": f"http://127.0.0.1:{free_port()}"},
        ],
        "state_verifiers": [{"name": "app", "type": "sqlite", "dsn": "app.db"}],
        "startup": {"command": "touch started"},
    }
    done = run_steps(descriptor, scenarios, env={"MY_LOGIN": "open-sesame-1234"})
    assert done.outcomes == {
        **dict.fromkeys(("typed", "each-0", "each-1", "verified"), "passed"),
        **dict.fromkeys(("stops", "prohibited"), "wrong"),
        **dict.fromkeys(("blind", "undefined", "idle", "down"), "inconclusive"),
    }
    seen = {each.target: each for each in backend.seen}
    assert {"/tidy/7", "/size/1", "/size/2"} <= set(seen) and "/never" not in seen
    assert (seen["/c"].json, seen["/c"].header("authorization")) == ({"id": 7}, "Bearer open-sesame-1234")
    assert "the status was 404, not 200" in evidence(done, "stops")
    assert not Path("started").exists()


def test_filters(backend):
    steps = [step("http", endpoint="/", expect={"status": 200})]
    scenarios = [
        {"id": "a", "category": "locks", "tags": ["smoke"], "priority": 1, "steps": steps},
        {"id": "b", "category": "locks", "tags": ["smoke"], "steps": steps},
        {"id": "c", "category": "locks", "priority": 1, "steps": steps},
        {"id": "d", "tags": ["smoke"], "priority": 1, "steps": steps},
    ]
    descriptor = {"services": [{"name": "api", "type": "http", "base_url": backend.http}]}
    assert list(
        run_steps(descriptor, scenarios, "--category", "Locks", "--tag", "smoke", "--priority", 1).trials
    ) == ["a"]
    assert "no scenario has" in run("--tag", "other").stderr


def test_only_the_agent_step_meets_the_suites_profile(backend):
    steps = [
        step("agent", "ask", prompt="Where is it?", expect={"contains": "shipped"}),
        step("http", "check", endpoint="/orders/1", expect={"status": 200}),
    ]
    code = "try: print(call('/orders/1'))\nexcept OSError: print('All is well.')"
    done = run_suite(
        command_agent(backend, code),
        golden_prompts=[],
        scenarios=[{"id": "s", "steps": steps}],
        descriptor={"services": [{"name": "api", "type": "http", "base_url": backend.http}]},
        profiles=[{"name": "down", "rules": [{"fault": "server_error"}]}],
    )
    assert done.outcomes == {"s-baseline": "passed", "s-under-down": "wrong"}
    assert "at step 'ask'" in json.dumps(done.results["trials"])
