"""A suite for a hunt that was given only prompts and a command."""

from collections.abc import Sequence
from typing import Any

import yaml

from stormproxy.history import Call

_HEADING = "# Written by `stormproxy hunt`. `stormproxy init` shows what else a suite can hold.\n"
_NEXT_STEP = "# To have answers checked too, add: invariants: [{type: contains, value: WORDS}]\n"


def draft_suite(
    command: Sequence[str], prompts: Sequence[str], writes: Sequence[Call] = ()
) -> dict[str, Any]:
    # A bare string could be taken for the name of a file of prompts.
    suite: dict[str, Any] = {
        "agent": {"command": list(command)},
        "golden_prompts": [{"prompt": each} for each in prompts],
    }
    tools = {_name(call): _route(call) | {"writes": True} for call in writes}
    return suite | ({"tools": tools} if tools else {})


def as_yaml(suite: dict[str, Any]) -> bytes:
    text = yaml.safe_dump(suite, sort_keys=False, allow_unicode=True, default_flow_style=None)
    return (_HEADING + text + _NEXT_STEP).encode(errors="replace")


def _name(call: Call) -> str:
    return call.tool or "_".join(filter(str.isalpha, call.label.lower().replace(" ", "/").split("/")))


def _route(call: Call) -> dict[str, Any]:
    if call.transport != "http" or call.exchange is None:
        return {}
    request = call.exchange.request
    # A segment with a digit in it is an id, unless it is a version.
    parts = (
        "*" if any(map(str.isdigit, part)) and not part.startswith("v") else part
        for part in request.path.split("/")
    )
    return {"method": request.method, "path": "/".join(parts)}
