"""The agent's source code, with its secrets removed, for the suite's model to read."""

import ast
import importlib.machinery
import re
from collections.abc import Iterator
from pathlib import Path

from stormproxy.redaction.markers import REDACTED
from stormproxy.redaction.redactor import Redactor
from stormproxy.redaction.secret_names import is_secret_field
from stormproxy.suites.agents import AgentSpec
from stormproxy.suites.source_files import parse_file

_MOST_CHARACTERS = 24_000
_LARGEST_FILE = 1 << 20
# Files of settings, such as .env, are never read.
_CODE = (".py", ".js", ".mjs", ".cjs", ".ts", ".mts", ".go", ".rb", ".java", ".kt", ".cs", ".rs", ".php")
_RELATIVE_IMPORT = re.compile(r"""(?:from|import|require\()\s*["'](\.[^"']+)["']""")
_STRING = r'"""[\s\S]*?"""|\'\'\'[\s\S]*?\'\'\'|"[^"\n]*"|\'[^\'\n]*\'|`[^`]*`'
# A name, and the text that it is given or that is its default: `key: str = "…"`, `getenv("KEY", "…")`, `KEY || "…"`.
_NAMED_TEXT = re.compile(
    rf"""\b(\w+)(?=(["'\])]*\s*(?::\s*\w+\s*=|:?=|:|\|\||\?\?|\bor\b|(?<=["']),)\s*\(?\s*[bfr]?)({_STRING}))"""
)


def source_of(agent: AgentSpec, redactor: Redactor) -> dict[Path, str]:
    """The files that the agent's command or endpoint names, and then those of the project that they import."""
    pending, found, room = list(_entry_files(agent)), {}, _MOST_CHARACTERS
    while pending and room > 0:
        if (file := pending.pop(0).resolve()) in found or file.suffix not in _CODE:
            continue
        try:
            text = file.read_text(errors="replace") if file.stat().st_size < _LARGEST_FILE else ""
        except OSError:
            continue
        # The text is cut last, so that no secret is cut in two and then missed.
        found[file] = redactor.text(_without_named_secrets(text))[:room]
        room -= len(found[file])
        pending += _imports_of(file, text, agent.cwd)
    return {file: text for file, text in found.items() if text}


def _without_named_secrets(text: str) -> str:
    for found in reversed(list(_NAMED_TEXT.finditer(text))):
        if is_secret_field(found[1]):
            text = f'{text[: found.start(3)]}"{REDACTED}"{text[found.end(3) :]}'
    return text


def _entry_files(agent: AgentSpec) -> Iterator[Path]:
    command = getattr(agent, "command", None) or getattr(agent, "start", None) or ()
    for at, word in enumerate([getattr(agent, "target", ""), *command]):
        name = word.partition(":")[0]
        if Path(name).suffix in _CODE:
            yield agent.cwd / name
        elif re.fullmatch(r"\w+(\.\w+)*", name) and (at == 0 or ":" in word or command[at - 2] == "-m"):
            yield from _module_files(name, agent.cwd) or _module_files(name, None)


def _module_files(name: str, folder: Path | None) -> list[Path]:
    """The module is looked for and never imported. With no folder, it is looked for among the installed ones."""
    places = [str(folder), str(folder / "src")] if folder else None
    origin = None
    for part in name.split("."):
        if (spec := importlib.machinery.PathFinder.find_spec(part, places)) is None:
            return []
        origin, places = spec.origin, list(spec.submodule_search_locations or ())
    return [*([Path(origin)] if origin else []), *(Path(each, "__main__.py") for each in places or ())]


def _imports_of(file: Path, text: str, folder: Path) -> Iterator[Path]:
    if file.suffix != ".py":
        for name in _RELATIVE_IMPORT.findall(text):
            yield from (
                (file.parent / name).with_suffix(each) for each in (".ts", ".js", ".mjs") if name.strip("./")
            )
        return
    for node in ast.walk(parse_file(file) or ast.Pass()):
        if isinstance(node, ast.Import | ast.ImportFrom):
            module, level = getattr(node, "module", None), getattr(node, "level", 0)
            roots = [file.parents[min(level, len(file.parents)) - 1]] if level else [folder, file.parent]
            # An absolute import of the file's own package is found above that package.
            roots += [
                each.parent for each in file.parents if module and each.name == module.partition(".")[0]
            ]
            names = [module, *(".".join(filter(None, [module, each.name])) for each in node.names)]
            yield from (
                path for root in roots for name in names if name for path in _module_files(name, root)[:1]
            )
