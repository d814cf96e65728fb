from pathlib import Path

import pytest

from stormproxy.core.errors import UserError
from stormproxy.hunt.tool_functions import functions_for
from stormproxy.rules.matching import Tool
from stormproxy.suites.agents import CommandSpec
from stormproxy.suites.functions import find_functions

pytestmark = pytest.mark.usefixtures("here")

FILES = {
    "run/main.py": "if True:\n    def own(): ...",
    "src/shop/__init__.py": "from .money import pay as refund\nfrom shop.money import *",
    "src/shop/money.py": (
        "def pay(): ...\ndef pages(): yield\nclass Till:\n    async def open(self): ...\n"
        "def make():\n    def inner(): ...\n    yield inner"
    ),
}


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def find(reference):
    write(FILES)
    agent = CommandSpec(type="command", command=["uv", "run", "run/main.py"])
    found = find_functions({"t": Tool(function=reference)}, agent)["t"]
    return f"{Path(found['file']).name}:{found['qualname']}"


@pytest.mark.parametrize(
    ("reference", "found"),
    [
        ("__main__:own", "main.py:own"),
        ("main : own()", "main.py:own"),
        ("shop:refund", "money.py:pay"),
        ("shop:Till.open", "money.py:Till.open"),
        ("src/shop/money.py:make.<locals>.inner", "money.py:make.inner"),
        ("httpx:Client.send", "_client.py:Client.send"),
    ],
)
def test_a_function_is_found_where_it_is_defined(reference, found):
    assert find(reference) == found


@pytest.mark.parametrize(
    ("reference", "said"),
    [
        ("shoop:pay", "there is no module shoop"),
        ("shop.money:open", "does define: Till.open"),
        ("shop.money:pages", "is a generator"),
        ("money.py:pay", "there is no file"),
    ],
)
def test_what_is_not_found_is_explained(reference, said):
    with pytest.raises(UserError, match=f"tools.t.function: .*{said}"):
        find(reference)


@pytest.mark.parametrize(
    ("source", "found"),
    [
        ("@tool\ndef refund(): ...", "refund"),
        ("@tool('refund')\ndef pay(): ...\ndef refund(): ...", "pay"),
        ("@function_tool(name_override='refund')\nasync def pay(): ...", "pay"),
        ("def pay(): ...\nStructuredTool.from_function(pay, name='refund')", "pay"),
        ("class Till:\n    def pay(self): ...\nTOOLS = {'refund': Till().pay}", "Till.pay"),
        ("class Refund(BaseTool):\n    name: str = 'refund'\n    def _run(self): ...", "Refund._run"),
    ],
)
def test_a_tools_function_is_found_by_the_tools_name(source, found):
    other = "def refund(): ..."
    write({"app/tools.py": source, "test_app.py": other, "env/pyvenv.cfg": "", "env/lib/library.py": other})
    assert functions_for("refund", Path()) == [f"app.tools:{found}"]
