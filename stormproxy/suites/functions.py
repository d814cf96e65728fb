"""Finds the functions that a suite names in the agent's source, without running it."""

import ast
import json
import os
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from stormproxy.core.errors import UserError
from stormproxy.rules.matching import Tool
from stormproxy.suites.agents import AgentSpec, CommandSpec, HttpSpec, PythonSpec
from stormproxy.suites.source_files import definitions_in, is_generator, parse_file, python_files

if TYPE_CHECKING:
    from stormproxy.probe.settings import Function

_MOST_REEXPORTS = 5
_SECONDS_TO_ASK_PYTHON = 20


def find_functions(tools: Mapping[str, Tool], agent: AgentSpec) -> dict[str, "Function"]:
    found = {}
    for name, tool in tools.items():
        if tool.function:
            module, _, qualname = tool.function.partition(":")
            try:
                found[name] = _find(module, qualname.replace(".<locals>", ""), agent)
            except LookupError as error:
                raise UserError(f"tools.{name}.function: {error}") from None
    return found


def _find(
    module: str, qualname: str, agent: AgentSpec, file: Path | None = None, depth: int = 0
) -> "Function":
    file = file or _file_of(module, agent)
    if (tree := parse_file(file)) is None:
        raise LookupError(f"{file} cannot be read as Python.")
    definitions = dict(definitions_in(tree))
    if definition := definitions.get(qualname):
        if is_generator(definition):
            raise LookupError(
                f"{qualname} in {file} is a generator. Name a function that returns its result."
            )
        return {"module": module, "file": str(file.resolve()), "qualname": qualname}
    first, dot, rest = qualname.partition(".")
    for node in (
        each for each in ast.walk(tree) if isinstance(each, ast.ImportFrom) and depth < _MOST_REEXPORTS
    ):
        for alias in (each for each in node.names if (each.asname or each.name) in (first, "*")):
            source = node.module or ""
            beside = _module_in([file.parents[node.level - 1]], source) if node.level else None
            with suppress(LookupError):
                own = qualname if alias.name == "*" else alias.name + dot + rest
                return _find("" if beside else source, own, agent, beside, depth + 1)
    close = [each for each in definitions if each.rpartition(".")[2] == qualname.rpartition(".")[2]]
    offered = ", ".join(close or list(definitions)[:12]) or "none"
    raise LookupError(f"{file} defines no function {qualname}. Name one that it does define: {offered}.")


def _file_of(module: str, agent: AgentSpec) -> Path:
    words = _command_of(agent)
    scripts = [agent.cwd / word.partition(":")[0] for word in words if word.partition(":")[0].endswith(".py")]
    if module == "__main__" and "-m" in words[:-1] and not scripts:
        module = words[words.index("-m") + 1]
        module += ".__main__" * (_file_of(module, agent).name == "__init__.py")
    if module.endswith(".py") or (module == "__main__" and scripts):
        file = agent.cwd / module if module.endswith(".py") else scripts[0]
        if not file.is_file():
            raise LookupError(f"there is no file {file}. A path is relative to the agent's folder.")
        return file
    given = {**os.environ, **agent.env}.get("PYTHONPATH", "").split(os.pathsep)
    nearby = [*(each.parent for each in scripts), *(agent.cwd / each for each in ("", *given, "src")), Path()]
    if found := _module_in(nearby, module) or _module_in(_import_path(agent, words), module):
        return found
    # The agent may add a folder of its project to its import path as it runs.
    if found := _module_in(sorted({each.parent for each in python_files(agent.cwd)}), module):
        return found
    raise LookupError(
        f"there is no module {module} under {agent.cwd.resolve()} or on the agent's import path. "
        "Check its name, or name its file as path/to/file.py:function."
    )


def _module_in(folders: Sequence[Path], module: str) -> Path | None:
    def candidates(folder: Path) -> Iterator[Path]:
        yield folder.joinpath(*module.split("."), "__init__.py")
        yield folder / f"{module.replace('.', '/')}.py"

    return next((file for folder in folders for file in candidates(folder) if file.is_file()), None)


def _command_of(agent: AgentSpec) -> Sequence[str]:
    match agent:
        case CommandSpec():
            return agent.command
        case HttpSpec():
            return agent.start or ()
        case PythonSpec():
            return agent.python or sys.executable, agent.target
    return ()


def _import_path(agent: AgentSpec, words: Sequence[str]) -> list[Path]:
    """Where the agent's own Python finds installed packages."""
    named = [word for word in words[:1] if Path(word).name.startswith("python")]
    for python in [*named, ".venv/bin/python"]:
        with suppress(OSError, ValueError, subprocess.SubprocessError):
            code = "import json, sys; print(json.dumps(sys.path))"
            shown = subprocess.check_output(
                [python, "-c", code], cwd=agent.cwd, timeout=_SECONDS_TO_ASK_PYTHON
            )
            return [agent.cwd / each for each in json.loads(shown)]
    return list(map(Path, sys.path))
