import shlex

import pytest

from stormproxy.probe.server_names import name_of


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("/usr/bin/python3.12 /project/shop.py", "shop"),
        ("python /project/billing/server.py --port 1", "billing-server"),
        ("python /project/server.py", "server"),
        ("python /elsewhere/checkout-17/server.py", "server"),
        ("python -m mcp_server_time", "mcp_server_time"),
        ("uvx mcp-server-git@1.2 --repository /tmp/x", "mcp-server-git"),
        ("uv --directory /home/someone run weather", "weather"),
        ("npx -y @modelcontextprotocol/server-filesystem /tmp/a", "server-filesystem"),
        ("node /a/node_modules/notes/dist/index.js", "notes-index"),
        ("docker run -i --rm -e TOKEN example/github-mcp:latest", "github-mcp"),
        ("python /project/tools.py refunds", "tools-refunds"),
        ("/venv/bin/stormproxy mcp --name Shop -- python /project/a.py", "shop"),
        ("/venv/bin/stormproxy mcp -- python /project/a.py", "a"),
    ],
)
def test_a_name_leaves_out_what_varies_by_machine(command, name):
    assert name_of(shlex.split(command), "/project") == name
