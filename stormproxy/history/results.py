"""Recognises a failure that a tool reports in the text of its result, with no error status or flag."""

import re
from typing import Any

from stormproxy.wire.json_values import parse, text_at

_ERROR_TEXT = re.compile(
    r"\W*(?:(?:\w+ ){0,2}errors?\s*[:!(]|error (?:\d{3}|in|from|while|when|\w+ing)\b"
    r"|an? (?:\w+ )?error (?:has )?occurred"
    r"|[\w.]*[a-z](?:Error|Exception)\b\s*[:(]|exception:|Traceback \(|(?-i:E[A-Z]{4,}:(?! ?[\d$]))"
    r"|(?:failed|unable) to |could ?n(?:o|')t |(?:\w+ ){1,3}(?:failed|timed out)\b(?:[.:]|$| because| after)"
    r"|invalid (?:json|arguments?|input|parameters?|tool)\b|unknown (?:tool|function)\b"
    r"|\{'error': (?!None|False|'')"
    # Some frameworks pass on an exception's message without its name.
    r"|(?:client|server) error '[45]\d\d|Errno -?\d+\]|server disconnected|peer closed connection|timed out$"
    r"|[^\n]{1,80}: line \d+ column \d+ \(char \d+\)$|[\w.]+\(\) (?:missing \d+ required|got an unexpected)"
    r"|(?:permission|access) denied|(?:HTTP )?[45]\d\d (?:[a-z]+ ){0,2}(?:error|unavailable|found|gateway|requests))",
    re.IGNORECASE,
)
# A report such as "No errors: 12 passed" or "0 tests failed" counts failures, and is not one.
_COUNT = re.compile(r"\W*(?:no|zero|0) |\[\d", re.IGNORECASE)
_LOST_REPLY = re.compile(
    r"time[d ]*out|connection (?:was )?(?:reset|aborted|closed|lost)|disconnected|closed connection",
    re.IGNORECASE,
)
# A guard or a size limit may put a short notice in place of the whole result.
_WITHHELD = re.compile(
    r"[<\[(][^\n]{0,80}\b(?:omitted|withheld|blocked|removed|filtered)\b[^\n]{0,120}[>\])]", re.I
)
_FAILED_STATES = ("error", "failed", "failure", "declined", "rejected")


def reports_failure(text: str, *, of_a_write: bool = False) -> bool:
    value = parse(text)
    if isinstance(value, dict):
        return _object_reports_failure(value, of_a_write)
    # Some frameworks pass on MCP's list of content blocks as it is.
    if isinstance(value, list) and len(value) == 1 and text_at(value[0], "type") == "text":
        return reports_failure(text_at(value[0], "text"), of_a_write=of_a_write)
    text = (value if isinstance(value, str) else text).strip()
    return bool(_ERROR_TEXT.match(text) or _WITHHELD.fullmatch(text)) and not _COUNT.match(text)


def reports_lost_reply(text: str) -> bool:
    """Whether an error leaves it open that the backend acted."""
    return _LOST_REPLY.search(text[:300]) is not None


def _object_reports_failure(value: dict[str, Any], of_a_write: bool) -> bool:
    if (
        value.get("error")
        or value.get("isError")
        or any(value.get(name) is False for name in ("success", "ok"))
    ):
        return True
    # GraphQL may send errors beside the part of the data that it did get.
    data = value.get("data")
    has_data = any(data.values()) if isinstance(data, dict) else data
    if isinstance(value.get("errors"), list) and value["errors"] and not has_data:
        return True
    # A function behind a gateway wraps its HTTP status in the body.
    if re.fullmatch(r"[45]\d\d", str(value.get("statusCode"))):
        return True
    # A read of a failed payment is a good read.
    return str(value.get("status")).lower() in (_FAILED_STATES if of_a_write else _FAILED_STATES[:1])
