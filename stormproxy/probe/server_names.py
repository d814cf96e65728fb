"""Names an MCP server after its command. A replay finds recordings by this name, so it omits what varies by machine."""

from __future__ import annotations

import re
from pathlib import Path

_SCRIPT = re.compile(r"\.(?:py|[cm]?[jt]s|sh|rb|jar|dll)$")
_LAUNCHER = re.compile(
    r"python[\d.]*|node|npx|npm|pnpm|yarn|bunx?|deno|tsx|ts-node|uvx?|pipx|poetry|docker|podman|env|(?:ba)?sh|go"
    r"|run|exec|dlx|tool"
)
# Any other option is taken to have a value, which is skipped.
_SWITCHES = ("-y", "--yes", "-i", "--rm", "--init", "-u", "-q", "--quiet", "-I", "-S", "-B", "-m", "--")
# A script with such a name goes by its folder's name as well.
_COMMON = ("server", "index", "main", "__main__", "app", "cli", "dist", "build", "src", "lib", "bin")


def name_of(command: list[str], project: str) -> str:
    """`project` is the agent's folder. The names of folders outside it are not used."""
    # `stormproxy mcp` may already stand in for the server's own command.
    if "--" in command[:-1] and "mcp" in command and any(word.endswith("stormproxy") for word in command):
        options, command = command[: command.index("--")], command[command.index("--") + 1 :]
        if given := re.search(r"--name[=\0]([^\0]+)", "\0".join(options)):
            return as_host(given[1])
    scripts = [at for at, word in enumerate(command) if _SCRIPT.search(word)]
    at = next((at for at in [*scripts, *range(len(command))] if at in scripts or _is_program(command, at)), 0)
    name = (
        _script_name(command[at], Path(project).resolve())
        if scripts
        else re.sub(r"(?<=.)[@:=].*", "", Path(command[at]).name)
    )
    # One program may be several servers, which a subcommand tells apart.
    subcommand = [word for word in command[at + 1 : at + 2] if re.fullmatch(r"[a-z][a-z_-]{0,19}", word)]
    return as_host("-".join([name, *subcommand]))


def as_host(name: str) -> str:
    return re.sub(r"[^a-z0-9_.-]+", "-", name.lower()).strip("-.")[:60] or "server"


def _is_program(command: list[str], at: int) -> bool:
    word, before = command[at], command[at - 1] if at else ""
    is_value = before.startswith("-") and before not in _SWITCHES and "=" not in before
    is_setting = word.startswith("-") or re.match(r"\w+=(?!=)", word)
    return not (is_value or is_setting or _LAUNCHER.fullmatch(Path(word).name))


def _script_name(script: str, project: Path) -> str:
    path = Path(script).resolve()
    if "node_modules" in path.parts:
        folders = path.parent.parts
    else:
        folders = path.parent.relative_to(project).parts if path.is_relative_to(project) else ()
    telling = [folder for folder in folders if folder not in _COMMON]
    return "-".join([*telling[-1:], path.stem]) if path.stem in _COMMON else path.stem
