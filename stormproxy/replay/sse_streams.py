"""Serves the GET stream of MCP's older transport, whose replies were recorded with their calls."""

import secrets

from stormproxy.dialects.framing import framing_for
from stormproxy.dialects.mcp_sse import endpoint_in
from stormproxy.session.records import ResponseRecord
from stormproxy.wire.messages import BODY_HEADERS, without


def reopened(response: ResponseRecord, url: str) -> ResponseRecord:
    """A stream that names a new session and stays open, since one recording may serve many agents at once.

    The new endpoint has no host, because a client refuses one on another port than the stream's.
    """
    events = framing_for(response.headers).split(response.content)
    endpoint = next(filter(None, (endpoint_in(event, url) for event in events)), None)
    if endpoint is None:
        return response
    body = f"event: endpoint\ndata: {endpoint.partition('?')[0]}?session_id={secrets.token_hex(16)}\n\n"
    headers = without(response.headers, BODY_HEADERS)
    return ResponseRecord(
        status=response.status, headers=headers, head_ms=response.head_ms, body=body, end="open", end_ms=0
    )
