"""Stops a hunt at a write that the proxy does not see, since every trial would repeat it."""

from collections.abc import Sequence

from stormproxy.engine.engine import Engine
from stormproxy.history import Call, History
from stormproxy.history.inference import BY_THE_SUITE
from stormproxy.hunt.tool_functions import functions_for
from stormproxy.rules.matching import Tool

_MOST_OFFERED = 3


class UnheldWrite(Exception):
    """The hunt must stop. The message gives the reason and the cure."""


class UnreadModel(UnheldWrite):
    def __init__(self, call: Call) -> None:
        cure = (
            "Accept" if call.kind == "model" else "If it is a tool, name it under `tools:`. Otherwise accept"
        )
        super().__init__(
            f"The hunt stopped, because {call.label} may be a model whose protocol "
            "stormproxy does not read, and every trial would repeat any write that it asks of a local tool. "
            f"{cure} that with --allow-writes."
        )


class LocalWrite(UnheldWrite):
    def __init__(self, call: Call, engine: Engine) -> None:
        tool = engine.suite.tools.get(call.name, Tool())
        cause, cure = _explain(call.name, tool, engine)
        reads = f" If it only reads, add `{call.name}: {{writes: false}}` under `tools:`."
        super().__init__(
            f"The hunt stopped, because every trial would repeat the write {call.name}: {cause}. "
            f"{cure}, or accept the writes with --allow-writes." + reads * (call.write_basis != BY_THE_SUITE)
        )


def _explain(name: str, tool: Tool, engine: Engine) -> tuple[str, str]:
    """The cause, and the cure."""
    agent = engine.suite.agent
    if tool.has_route:
        cure = "Correct the entry, or make its client use the proxy (see `stormproxy doctor`)"
        return "no request that fits its entry under `tools:` reached the proxy", cure
    if tool.function:
        return f"it answered without a call of {tool.function}", "Name the function that does the write"
    cause = "it runs where the proxy cannot see it"
    if not agent.is_ours_to_start:
        return cause, "Give the suite's agent a `start` command, so that it gets the probe"
    if not engine.options.probes:
        return cause, "Leave out --no-probe"
    found = functions_for(name, agent.cwd)
    lines = [f'`{name}: {{function: "{each}", writes: true}}`' for each in found[:_MOST_OFFERED]]
    if lines:
        return cause, f"Add {' or '.join(lines)} under `tools:`"
    cure = (
        f'Name its Python function under `tools:`, as `{name}: {{function: "module:name", writes: true}}`, '
        "or put `stormproxy mcp --` before its MCP server's command"
    )
    return cause, cure


class LocalWriteWatch:
    def __init__(self, engine: Engine, is_allowed: bool) -> None:
        self._engine = engine
        self._is_allowed = is_allowed
        self._known: set[str] = set()
        """Tools that were seen to use the proxy, or that the user was told about."""

    def check(self, histories: Sequence[History]) -> None:
        for history in () if self._is_allowed else histories:
            if call := history.unread_model:
                raise UnreadModel(call)
        self._known |= {call.name for each in histories for call in each.writes if call.transport != "local"}
        for call in (call for each in histories for call in each.local_writes):
            # A tool that a fault made the model ask for may never have run.
            if call.name in self._known or (call.request and call.request.is_injected):
                continue
            if not self._is_allowed:
                raise LocalWrite(call, self._engine)
            self._known.add(call.name)
            self._engine.note(
                f"The proxy does not see {call.name}, so it writes in every trial that calls it."
            )
