"""A mitmproxy that lacks a name we rely on is refused at the start."""

import ast
import importlib
import json
import subprocess
import sys
from pathlib import Path
from types import ModuleType

import pytest

from stormproxy.core.errors import UserError
from stormproxy.proxy.mitm import required
from tests.support.proxy import stormproxy

PUBLIC = {f"mitmproxy.{name}" for name in "addonmanager certs connection ctx http options tls".split()}


def names_used(file):
    """Each (module, name) that a file imports from mitmproxy, or reads from one of its modules."""
    nodes, modules = list(ast.walk(ast.parse(file.read_text()))), {}
    for node in nodes:
        if isinstance(node, ast.ImportFrom) and node.module.startswith("mitmproxy."):
            for alias in node.names:
                # The TLS addon is loaded from its file, and checked there.
                if node.module != "mitmproxy.addons.tlsconfig":
                    value = getattr(importlib.import_module(node.module), alias.name)
                    if isinstance(value, ModuleType):
                        modules[alias.asname or alias.name] = value.__name__
                    else:
                        yield node.module, alias.name
    for node in nodes:
        if isinstance(node, ast.Attribute) and getattr(node.value, "id", None) in modules:
            yield modules[node.value.id], node.attr


def test_every_private_name_that_the_source_uses_is_checked():
    used = {pair for file in Path(required.__file__).parent.glob("*.py") for pair in names_used(file)}
    checked = {
        (module, name.split(".")[0]) for module, names in required.REQUIRED.items() for name in names.split()
    }
    assert len(used) > 50
    assert {pair for pair in used - checked if pair[0] not in PUBLIC} == set()


@pytest.mark.parametrize(
    ("module", "name"),
    [
        ("mitmproxy.proxy.gone", "Anything"),
        ("mitmproxy.proxy.tunnel", "Gone"),
        ("mitmproxy.proxy.context", "Context.gone"),
    ],
)
def test_a_missing_module_class_or_attribute_is_named(monkeypatch, module, name):
    monkeypatch.setitem(required.REQUIRED, module, name)
    with pytest.raises(UserError, match=r"(?i)needs mitmproxy\.proxy\.\S*gone.*pip install"):
        required.check_mitmproxy()


def test_neither_kind_of_proxy_starts(tmp_path, monkeypatch):
    damage = "from mitmproxy.proxy.layers.http import _http2\ndel _http2.normalize_h1_headers\n"
    (tmp_path / "sitecustomize.py").write_text(damage)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    done = stormproxy("--", "true")
    assert (done.returncode, "Traceback" in done.stderr) == (2, False)
    assert "normalize_h1_headers" in done.stderr

    settings = json.dumps({"listen": ["127.0.0.1", 0], "state_dir": None, "upstream_ca": None})
    command = [sys.executable, "-m", "stormproxy.proxy"]
    greeting = subprocess.run(command, input=settings, capture_output=True, text=True, check=True).stdout
    assert "normalize_h1_headers" in json.loads(greeting)["error"]
