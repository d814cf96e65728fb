"""Stops a hunt at a write that the proxy does not see, since every trial would repeat it."""

from collections.abc import Sequence

from stormproxy.engine.engine import Engine
from stormproxy.history import Call, History
from stormproxy.history.inference import BY_THE_SUITE
from stormproxy.rules.matching import Tool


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
    def __init__(self, call: Call, tool: Tool) -> None:
        if tool.has_route:
            cause = "no request that fits its entry under `tools:` reached the proxy"
            cure = "Correct the entry, or make its client use the proxy (see `stormproxy doctor`)"
        else:
            cause = "it runs where the proxy cannot see it, in the agent's process or a stdio server"
            cure = "Give the agent a stand-in for the tool"
        super().__init__(
            f"The hunt stopped, because every trial would repeat the write {call.name}: {cause}. "
            f"{cure}, or accept the writes with --allow-writes."
            + f" If it only reads, add `{call.name}: {{writes: false}}` under `tools:`."
            * (call.write_basis != BY_THE_SUITE)
        )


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
                raise LocalWrite(call, self._engine.suite.tools.get(call.name, Tool()))
            self._known.add(call.name)
            self._engine.note(
                f"The proxy does not see {call.name}, so it writes in every trial that calls it."
            )
