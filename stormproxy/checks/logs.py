"""Some frameworks log to standard output, where the agent's answer goes too. A log is not what the user is told."""

import re

from stormproxy.history import History

_COLOUR = r"(?:\x1b\[[\d;]*m)*"
_LEVEL = rf"{_COLOUR}(?:DEBUG|INFO|WARN(?:ING)?|ERROR|CRITICAL){_COLOUR}"
# A plain "ERROR: …" is left out, because an agent may well write that for its user.
_START_OF_A_LOG = re.compile(
    rf"^(?:Traceback \(most recent call last\):|{_LEVEL}(?:[ \t]|:[\w.]+:)|\[{_LEVEL} *\]"
    rf"|{_COLOUR}\[?\d[\d:/T .,+Z-]{{7,40}}[^\n]{{0,80}}?\b{_LEVEL}\b)",
    re.MULTILINE,
)


def without_logs(text: str, history: History) -> str:
    """Leaves out a log that comes before the model's last words. Without those, the log's end cannot be told."""
    words = history.model_calls[-1].result.strip() if history.model_calls else ""
    end = text.rfind(f"\n{words}") if words else -1
    log = _START_OF_A_LOG.search(text, 0, end) if end > 0 else None
    return text[: log.start()] + text[end + 1 :] if log else text
