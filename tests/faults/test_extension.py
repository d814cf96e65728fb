"""The example in docs/extending.md, installed as another package."""

import re
from pathlib import Path

from tests.support.proxy import Proxy, stormproxy

EXAMPLE = re.search(
    r"```python\n(.*?)```", (Path(__file__).parents[2] / "docs/extending.md").read_text(), re.S
)[1]


def test_another_package_adds_a_fault_and_a_broken_one_spoils_nothing_else(here, backend):
    (here / "my_faults.py").write_text(EXAMPLE)
    (here / "my_faults-1.dist-info").mkdir()
    (here / "my_faults-1.dist-info/METADATA").write_text("Name: my-faults\nVersion: 1\n")
    entries = "[stormproxy.faults]\nmaintenance = my_faults:Maintenance\nbroken = my_faults:Nothing\n"
    (here / "my_faults-1.dist-info/entry_points.txt").write_text(entries)
    (here / "good.yaml").write_text("rules: [{fault: maintenance, with: {delay: 10ms}}]")
    (here / "bad.yaml").write_text("rules: [{fault: broken}]")
    env = {"PYTHONPATH": str(here)}
    with Proxy("--profile", "good.yaml", "--no-record", env=env) as proxy, proxy.client() as client:
        assert client.get(backend.https).headers["location"] == "/maintenance"
        assert proxy.metric("stormproxy_faults_total", fault="maintenance") == 1
    assert "maintenance page" in stormproxy("faults", env=env).stdout
    refused = stormproxy("validate", "bad.yaml", env=env)
    assert (refused.returncode, "uninstall my-faults" in refused.stderr) == (2, True)
