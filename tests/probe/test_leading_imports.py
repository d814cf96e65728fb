"""Which imports may run before the user's own code."""

import sys
import textwrap
from pathlib import Path

import pytest

from stormproxy.probe.leading_imports import of_module, of_script


@pytest.fixture(autouse=True)
def project(here, monkeypatch):
    monkeypatch.setattr(sys, "path", [str(Path.cwd()), *sys.path])


def names(statements):
    return [each.co_names[0] for each in statements]


@pytest.mark.parametrize(
    ("between", "goes_on"),
    [
        ('"""A docstring."""', True),
        ("LIMIT: int = 3", True),
        ("def tool(limit=3): print(limit)", True),
        ("if TYPE_CHECKING: import missing", True),
        ("load_dotenv()", False),
        ("os.environ['KEY'] = 'value'", False),
        ("json.dumps = None", False),
        ("LIMIT = read()", False),
        ("@register\ndef tool(): pass", False),
        ("def tool(limit=read()): pass", False),
        ("class Tool(Base): pass", False),
        ("try: import missing\nexcept ImportError: pass", False),
        ("import missing", False),
    ],
)
def test_reading_stops_at_the_first_statement_that_may_have_an_effect(between, goes_on):
    Path("agent.py").write_text(f"import json\n{between}\nfrom csv import reader")
    assert names(of_script("agent.py")) == ["json", "csv"][: 1 + goes_on]


def test_the_users_own_modules_are_read_in_the_order_of_their_imports():
    files = {
        "__init__": "import json",
        "__main__": "from . import tools\nimport wave",
        "tools": "import csv\nfrom own_shop.settings import KEY\nimport uuid",
        "settings": "import own_shop.tools\nimport glob\nKEY = read()",
    }
    Path("own_shop").mkdir()
    for name, code in files.items():
        Path("own_shop", f"{name}.py").write_text(textwrap.dedent(code))
    assert names(of_module("own_shop", as_main=True)) == ["json", "csv", "glob"]
    assert names(of_module("own_shop", as_main=False)) == ["json"]


def test_a_script_that_cannot_be_read_has_no_imports():
    Path("agent.py").write_text("import json\n(")
    assert names(of_script("agent.py")) == names(of_script("missing.py")) == []
