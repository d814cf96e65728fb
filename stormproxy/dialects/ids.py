"""The ids by which any provider names a reply, its parts and its tool calls."""

from typing import Any

_IDS = frozenset({"id", "call_id", "item_id", "interaction_id", "responseId", "toolUseId"})
_ARGUMENTS = frozenset({"args", "arguments", "input"})
# Some providers check an id's length, so one as long as a real id keeps it.
_REAL_LENGTH = 9


def renew_ids(payload: Any, number: int) -> None:
    """Make a payload that of another reply, in place. Frameworks merge messages that have the same id."""
    for item in payload if isinstance(payload, list) else ():
        renew_ids(item, number)
    for key, item in payload.items() if isinstance(payload, dict) else ():
        if key in _IDS and isinstance(item, str) and item:
            payload[key] = f"{item[:-4] if len(item) >= _REAL_LENGTH else item}{number:04d}"
        elif key not in _ARGUMENTS:
            renew_ids(item, number)
