"""Notices tools whose results reach the model although their calls never passed the proxy."""

from stormproxy.dialects import ApiCall

ADVICE = (
    "For a stdio MCP server, start the agent as `stormproxy -- COMMAND` or from a suite, without --no-probe, or put "
    "`stormproxy mcp --` before the server's command. For a Python function, name it under the suite's `tools:`, "
    'as `NAME: {function: "module:name"}`. For an HTTP tool, see `stormproxy doctor`.'
)


class UnseenTools:
    def __init__(self) -> None:
        self._saw_a_tool_call = False

    def shown_by(self, call: ApiCall) -> list[str]:
        """The tools whose new results this request carries, if no tool call has passed since the last one."""
        if call.conversation is None:
            self._saw_a_tool_call |= call.backend == "tool" and not call.handshake
            return []
        saw_one, self._saw_a_tool_call = self._saw_a_tool_call, False
        return [each.name for each in call.conversation.results if each.is_new and each.name and not saw_one]
