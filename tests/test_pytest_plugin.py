"""The plugin, in a pytest run of its own, on the example in docs/pytest.md."""

import os
import re
import subprocess
import sys
from pathlib import Path

EXAMPLE = re.search(r"```python\n(.*?)```", (Path(__file__).parents[1] / "docs/pytest.md").read_text(), re.S)[
    1
]
AGENT = """
import os, httpx

def answer(prompt):
    for _ in range(2):
        if (response := httpx.get(os.environ["BACKEND"])).is_success:
            return response.text
    return "The shop is unavailable."
"""
UNPROVEN = """
import os, pytest, httpx

@pytest.mark.storm("api_outage")
def test_bypasses():
    httpx.get(os.environ["BACKEND"], trust_env=False)

def test_is_left_alone():
    assert "HTTP_PROXY" not in os.environ
"""


def pytest_in(folder, *arguments, **env):
    command = [sys.executable, "-m", "pytest", "-q", *arguments]
    return subprocess.run(command, cwd=folder, env=os.environ | env, capture_output=True, text=True).stdout


def test_faults_apply_under_xdist_and_a_test_that_met_none_fails(tmp_path, backend):
    for name, code in (("my_agent", AGENT), ("test_example", EXAMPLE), ("test_unproven", UNPROVEN)):
        (tmp_path / f"{name}.py").write_text(code)
    output = pytest_in(tmp_path, "-n", "2", BACKEND=backend.http)
    assert "1 failed, 3 passed" in output, output
    assert "FAILED test_unproven.py::test_bypasses" in output and "No traffic reached the proxy" in output


def test_it_imports_nothing_when_unused(tmp_path):
    loaded = (
        "sorted(name for name in sys.modules if name.startswith(('stormproxy', 'mitmproxy', 'pydantic')))"
    )
    (tmp_path / "test_plain.py").write_text(
        f"import sys\ndef test(): assert {loaded} == ['stormproxy', 'stormproxy.pytest_plugin']"
    )
    assert "1 passed" in pytest_in(
        tmp_path, "-p", "stormproxy.pytest_plugin", PYTEST_DISABLE_PLUGIN_AUTOLOAD="1"
    )
