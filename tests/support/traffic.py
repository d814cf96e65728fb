"""Writes the traffic of several users as a session file. Each call takes place after the one before it.

wire = Wire()
ann = wire.user("Refund A-1").asks(("refund", {"order": "A-1"}))
ann.calls(refund("A-1")).hears("done").says("Refunded.")
"""

import itertools
import json

from stormproxy.audit.auditing import audit
from stormproxy.history.grouping import GroupBy
from stormproxy.history.traffic import Traffic
from stormproxy.session.records import ExchangeRecord, SessionHeader, timestamp
from tests.support.histories import model

START = 1_800_000_000


class Wire:
    def __init__(self, *, unique_ids=True):
        self.exchanges, self.clock = [], 0
        self.call_ids = (f"call_{n}" for n in itertools.count()) if unique_ids else itertools.repeat("call_1")

    def add(self, step, headers=None):
        """Returns the exchange's id."""
        self.clock += 0.1
        request = step["request"] | {"headers": [*step["request"]["headers"], *(headers or {}).items()]}
        placed = {"id": len(self.exchanges) + 1, "time": timestamp(START + self.clock), "at": self.clock}
        self.exchanges.append(ExchangeRecord.model_validate(step | placed | {"request": request}))
        return placed["id"]

    def user(self, prompt, headers=None, system="You help."):
        return User(self, headers, [{"role": "system", "content": system}]).writes(prompt)

    def save(self, path, exchanges=None, **header):
        records = [SessionHeader(time=timestamp(START), seed=1, **header), *(exchanges or self.exchanges)]
        path.write_bytes(b"".join(each.as_bytes() + b"\n" for each in records))
        return path

    def grouped(self, folder, by="auto"):
        """The ids of each conversation's exchanges, and then of those that were not placed."""
        traffic = Traffic([self.save(folder / "s.jsonl")], GroupBy.parse(by))
        groups = (*(each.outlines for each in traffic.conversations), traffic.unplaced)
        return [[each.id for each in outlines] for outlines in groups]

    def audit(self, folder, suite=None):
        return audit([self.save(folder / "s.jsonl")], suite, folder / "out")

    def verdicts(self, folder, suite=None):
        """For each conversation, the id of its check if it has one, or else its outcome."""
        return [each.check or each.outcome for each in self.audit(folder, suite).conversations]


class User:
    def __init__(self, wire, headers, messages):
        self.wire, self.headers, self.messages = wire, headers, messages
        self.ids, self._asked, self._results = [], [], []

    def writes(self, text):
        self.messages.append({"role": "user", "content": text})
        self._results = []
        return self

    def asks(self, *calls):
        self._asked = [
            {"id": next(self.wire.call_ids), "name": name, "arguments": json.dumps(given)}
            for name, given in calls
        ]
        sent = [{"id": each["id"], "function": each} for each in self._asked]
        return self._model({"tool_calls": self._asked, "finish": "tool_calls"}, {"tool_calls": sent})

    def says(self, text, **reply):
        return self._model({"text": text, "finish": "stop"} | reply, {"content": text})

    def fails(self, fault="overloaded", **options):
        """A call to the model that fails."""
        return self._model({"text": "Your refund is", "finish": None}, None, fault=fault, **options)

    def calls(self, *steps):
        self.ids += [self.wire.add(step, self.headers) for step in steps]
        return self

    def hears(self, *texts):
        """The results of the tools that the model last asked for."""
        self._results = [
            {"id": each["id"], "name": each["name"], "text": text}
            for each, text in zip(self._asked, texts, strict=True)
        ]
        self.messages += [
            {"role": "tool", "tool_call_id": each["id"], "content": each["text"]} for each in self._results
        ]
        return self

    def _model(self, reply, message, **options):
        step = model(**options)
        step["request"]["body"] = json.dumps({"messages": self.messages})
        step |= {"tool_results": self._results or None}
        step["response"] |= {"reply": reply} if "reply" in step["response"] else {}
        if message:
            self.messages.append({"role": "assistant"} | message)
            self._results = []
        return self.calls(step)


def traced(number):
    return {"traceparent": f"00-{number:032x}-{number:016x}-01"}
