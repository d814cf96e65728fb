"""A tool's reply, given word for word."""

from typing import Annotated, Any

from pydantic import AfterValidator, Field

from stormproxy.config.durations import Duration
from stormproxy.config.scalars import WrittenNumber
from stormproxy.dialects import ApiCall, ToolDialect
from stormproxy.dialects.model_input import ToolResult
from stormproxy.faults.base import Firing
from stormproxy.faults.outputs import ResultFault
from stormproxy.faults.traits import Impact, Traits
from stormproxy.wire.json_values import as_text
from stormproxy.wire.messages import Steps
from stormproxy.wire.pump import pause


def _keep_digits(body: Any) -> Any:
    """Keep a body such as 19.90 as text, because as a number it would lose its last digit."""
    return body.text if isinstance(body, WrittenNumber) else body


class CannedResponse(ResultFault):
    """The tool gives the reply that you name, as it did in an incident."""

    name = "canned_response"
    family = "tool"
    calls_backend = False
    traits = Traits(Impact.STAND_IN, hunt=None)

    body: Annotated[Any, AfterValidator(_keep_digits)] = None
    """Text, or any JSON value."""
    status: Annotated[int, Field(ge=200, le=599)] = 200
    """For MCP and local tools, 400 or more marks the reply as an error."""
    delay: Duration = 0.0
    """How long it takes to come."""

    def unfit(self, call: ApiCall) -> str | None:
        return "a WebSocket has no single reply" if call.opens_websocket else super().unfit(call)

    def edit_result(self, shot: Firing, result: ToolResult) -> str | None:
        if self.status >= 400:
            result.fail(as_text(self.body or f"status {self.status}"))
        else:
            for part in result.parts:
                as_object = self.body if isinstance(self.body, dict) else {"output": self.body}
                part.put(as_text(self.body) if isinstance(part.value, str) else as_object)
        return "gave a canned reply" if result.parts else None

    async def apply(self, shot: Firing, backend: Steps) -> Steps:
        assert isinstance(shot.call.dialect, ToolDialect)
        if self.delay:
            await pause(self.delay)
        shot.strike(f"gave a canned reply, with status {self.status}")
        for step in shot.call.dialect.output(shot.call, self.body, self.status).steps():
            yield step
