"""What a session means: conversations, each a list of calls and, if it is known, an answer.

Only this package reads statuses, headers and providers' JSON. Checks, the hunt and triage read calls.
"""

from stormproxy.history.calls import Call, Effect, Seen, ToolRequest
from stormproxy.history.conversation import History
from stormproxy.history.reading import read_calls

__all__ = ["Call", "Effect", "History", "Seen", "ToolRequest", "read_calls"]
