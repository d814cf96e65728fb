"""Writes one conversation of a large recording as a session file of its own."""

import os
from collections import Counter
from pathlib import Path

from stormproxy.checks.base import Outcome
from stormproxy.engine.recording import verdict_record, write_session
from stormproxy.history.grouping import Conversation
from stormproxy.history.traffic import Traffic
from stormproxy.redaction.field_rules import FieldRules
from stormproxy.redaction.redactor import Redactor
from stormproxy.results.format import TrialResult

# An outage may give thousands of conversations the same fate, and a few of them show it as well as all.
_MOST_FILES_FOR_A_CAUSE = 20


class Excerpts:
    def __init__(self, traffic: Traffic, out: Path) -> None:
        self._traffic, self._out = traffic, out
        self._written: Counter[tuple[Outcome, str]] = Counter()

    def with_file(self, result: TrialResult, conversation: Conversation) -> TrialResult:
        """The result, with the path of its file if it needs one."""
        cause = result.outcome, result.cause
        if result.outcome is Outcome.PASSED or self._written[cause] >= _MOST_FILES_FOR_A_CAUSE:
            return result
        self._written[cause] += 1
        header = self._traffic.files.headers[conversation.outlines[0].place.path]
        exchanges = self._traffic.exchanges(
            [*self._traffic.handshakes_for(conversation), *conversation.outlines]
        )
        redactor = Redactor(os.environ).under(header.redact or FieldRules())
        path = write_session(self._out, result.id, header, [*exchanges, verdict_record(result)], redactor)
        return result.model_copy(update={"session": str(path)})
