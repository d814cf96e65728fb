"""Trials' records, written out."""

import itertools
import json

from stormproxy.checks.history import History
from stormproxy.rules.matching import Tool
from stormproxy.session.records import AnswerRecord, ExchangeRecord

GOOD = "Your order has shipped and arrives on Tuesday."
TOOLS = {"refund": Tool(path="/refunds", writes=True)}
_ids = itertools.count(1)


def call(
    at=0.0, path="/orders", status=200, fault=None, *, sent=None, headers=None, got="", reply=None, **more
):
    request = {
        "method": "GET" if sent is None else "POST",
        "url": f"http://shop{path}",
        "body": json.dumps(sent),
    }
    request |= {"headers": list((headers or {}).items()), "credential": more.pop("credential", None)}
    response = {
        "status": status,
        "end": more.pop("end", "complete" if status else "cut"),
        "end_ms": 1,
        "body": got,
    }
    response |= {"headers": list(more.pop("told", {}).items()), "reply": reply}
    fields = {"id": next(_ids), "time": "", "at": at, "request": request, "response": response}
    fields |= {
        "backend": "llm" if path == "/chat" else "tool",
        "dialect": "http",
        "tool": "refund" * (path == "/refunds"),
    }
    fields["source"] = "fault" if fault and status and status >= 400 else "backend"
    fields["faults"] = [{"fault": fault, "rule": "r", "effect": "e"}] if fault else []
    return ExchangeRecord.model_validate(fields | more)


def history(text, *exchanges, ended="answered", **more):
    answer = AnswerRecord(
        trial="t", text=text, ended=ended, error=None if ended == "answered" else "why", seconds=1
    )
    return History(answer, exchanges, TOOLS, **more)
