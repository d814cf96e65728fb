"""The request that the backend gets, once faults have edited its tool results."""

import copy
from collections.abc import Sequence
from dataclasses import replace

from stormproxy.dialects import ApiCall, ModelDialect
from stormproxy.faults.base import Firing
from stormproxy.faults.outputs import ResultFault
from stormproxy.wire.json_values import serialise
from stormproxy.wire.messages import BODY_HEADERS, Request, without


def edited_request(call: ApiCall, firings: Sequence[Firing]) -> Request:
    """Apply the faults' edits to the request. If nothing changes, the original object is returned."""
    if not (firings := [firing for firing in firings if firing.result is not None]):
        return call.request
    assert isinstance(call.dialect, ModelDialect) and call.conversation is not None
    body = copy.deepcopy(call.body)
    results = call.dialect.conversation(body).results
    for firing in firings:
        assert isinstance(firing.fault, ResultFault) and firing.result is not None
        name = call.conversation.results[firing.result].name or "a tool"
        if effect := firing.fault.edit_result(firing, results[firing.result]):
            firing.target = name
            firing.strike(f"in the result of {name}: {effect}")
        else:
            firing.decline(f"the result of {name} has nothing to change")
    if not any(firing.effect for firing in firings):
        return call.request
    content = serialise(body)
    headers = (*without(call.request.headers, BODY_HEADERS), ("content-length", str(len(content))))
    return replace(call.request, headers=headers, body=content)
