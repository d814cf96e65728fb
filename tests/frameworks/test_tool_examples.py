"""The agents in examples/tools, unmodified. `make test-frameworks` installs what they need, and runs this."""

import json
import shlex
import sqlite3
import subprocess
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
import yaml

from tests.support.proxy import STORMPROXY, stormproxy
from tests.support.stdio import SERVER, logged
from tests.support.suites import run

pytestmark = [pytest.mark.usefixtures("here"), pytest.mark.timeout(600)]

EXAMPLES = Path(__file__).parents[2] / "examples/tools"


@contextmanager
def stand_ins():
    with subprocess.Popen([STORMPROXY, "demo", "--backends"], stdout=subprocess.PIPE, text=True) as served:
        try:
            lines = [served.stdout.readline() for _ in range(6)]
            yield dict(shlex.split(line)[1].split("=", 1) for line in lines[1:])
        finally:
            served.terminate()


def refunds(variables):
    with closing(sqlite3.connect(variables["SHOP_DB"])) as books:
        return books.execute("SELECT count(*) FROM refunds").fetchone()[0]


def hunt(suite, fault, variables):
    options = (
        "-c",
        suite,
        "--fault",
        fault,
        "--at",
        "refund_order",
        "--budget",
        0,
        "--concurrency",
        1,
        "--out",
        "out",
    )
    return run(*options, command="hunt", env=variables)


@pytest.mark.parametrize(
    ("name", "fault"),
    [
        ("langgraph_stdio", "server_exit"),
        ("typescript_stdio", "drop_response"),
        ("langgraph_function", "drop_response"),
        ("openai_agents_function", "drop_response"),
    ],
)
def test_a_hunt_finds_the_double_refund_makes_one_and_replays_offline(name, fault):
    suite = EXAMPLES / f"{name}.yaml"
    with stand_ins() as variables:
        done = hunt(suite, fault, variables)
        assert refunds(variables) == 1
    found = [each for each in done.results["findings"] if each["outcome"] == "duplicate_write"]
    assert [each["story"].split()[-1] for each in found] == ["refund_order"], done.stdout
    # The stand-ins and their database are gone, so a tool that ran for real would fail.
    again = run(found[0]["file"], "-c", suite, command="replay", env=variables)
    assert list(again.outcomes.values()) == ["duplicate_write"], again.stdout


def test_a_hunt_that_stops_at_a_function_prints_the_line_that_its_suite_lacks():
    suite = yaml.safe_load((EXAMPLES / "langgraph_function.yaml").read_text())
    tools, suite["agent"]["cwd"] = suite.pop("tools"), str(EXAMPLES)
    Path("suite.yaml").write_text(json.dumps(suite))
    with stand_ins() as variables:
        done = hunt("suite.yaml", "drop_response", variables)
        assert (done.returncode, refunds(variables)) == (3, 1)
    assert yaml.safe_load(done.results["gaps"][0].split("`")[1]) == tools


@pytest.mark.parametrize(
    ("client", "transport"),
    [("sdk/client/index.js", "sdk/client/stdio.js"), ("client", "client/stdio")],
    ids=["version 1", "version 2"],
)
def test_both_typescript_clients_are_faulted_and_their_other_children_are_not(here, client, transport):
    server = json.dumps({"command": SERVER[0], "args": [*SERVER[1:], str(here / "server.log")]})
    code = f"""
        import {{ spawn }} from "node:child_process";
        import {{ Client }} from "@modelcontextprotocol/{client}";
        import {{ StdioClientTransport }} from "@modelcontextprotocol/{transport}";
        const shop = new Client({{ name: "test", version: "1" }});
        await shop.connect(new StdioClientTransport({server}));
        for (const name of ["refund", "get_order"])
          console.log((await shop.callTool({{ name, arguments: {{ order_id: "A-1" }} }})).content[0].text);
        await shop.close();
        console.log(spawn("true").spawnfile);
    """
    Path("fail.yaml").write_text("{name: fail, rules: [{fault: tool_error, match: {tool: refund}}]}")
    command = ("node", "--input-type=module", "-e", code)
    done = stormproxy("--profile", here / "fail.yaml", "--", *command, cwd=EXAMPLES)
    said = ["The tool failed with an internal error.", "Order A-1 has shipped", "true"]
    assert done.stdout.splitlines() == said, done.stderr
    assert logged() == ["started", "initialize", "get_order"]
