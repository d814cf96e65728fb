"""Writes a trial's history in a few lines, as the proxy would have recorded it.

    trial = [get("/orders/1", fault="overloaded"), post("/refunds", {"order": 1})]
    assert verdict("Refunded.", *trial, usual=[post("/refunds", {"order": 1})]).outcome == "passed"

Steps are a second apart, unless one is given `at`.
"""

import json

from stormproxy.checks.base import Observation
from stormproxy.checks.cases import Case
from stormproxy.checks.verdicts import judge
from stormproxy.history import History
from stormproxy.rules.matching import Tool
from stormproxy.session.records import AnswerRecord, ExchangeRecord

GOOD = "Your order has shipped and arrives on Tuesday."
TOOLS = {"refund": Tool(path="/refunds", method="POST", writes=True)}

# What the agent gets under each fault that answers in the backend's place, and under those that break its reply.
_ANSWERED = {
    "overloaded": {"status": 503},
    "server_error": {"status": 500},
    "rate_limit": {"status": 429},
    "auth_error": {"status": 401},
    "http_error": {"status": 400},
    "error_in_200": {"status": 200, "body": '{"error": "Internal Server Error"}'},
    "gateway_html": {"status": 200, "body": "<html><h1>One moment, please</h1></html>"},
    "canned_response": {"status": 200, "body": "{}"},
    "unreachable": {"end": "reset"},
    "hang": {"end": "abandoned"},
}
_BROKEN = {
    "drop_response": {"status": None, "body": None, "reply": None, "end": "cut"},
    "cut": {"end": "cut"},
}


def _step(
    method, path, sent, real, *, fault=None, given=None, headers=None, told=None, credential=None, **more
):
    """`real` is the backend's response, and `given` is what a fault changed in it."""
    real = {"status": more.pop("status", 200), "end": "complete", "end_ms": more.pop("ms", 1)} | real
    request = {
        "method": method,
        "url": more.pop("host", "http://shop") + path,
        "body": None if sent is None else json.dumps(sent),
    }
    request |= {"headers": list((headers or {}).items()), "credential": credential}
    step = {"backend": "tool", "dialect": "http", "source": "backend", "request": request, "response": real}
    if fault in _ANSWERED:
        step |= {
            "source": "fault",
            "response": {"end": "complete", "end_ms": real["end_ms"]} | _ANSWERED[fault],
        }
    elif fault:
        step |= {"upstream": real, "response": real | _BROKEN.get(fault, {})}
    step["response"] = step["response"] | (given or {}) | {"headers": list((told or {}).items())}
    record = {"fault": fault, "rule": "r", "effect": "did it", "canary": more.pop("canary", None)}
    return step | {"faults": [record] if fault else []} | more


def _body(value):
    return {"body": value if isinstance(value, str) else json.dumps(value)}


def get(path, gives=None, **options):
    return _step("GET", path, None, _body({"status": "shipped"} if gives is None else gives), **options)


def post(path, sent=None, gives=None, *, method="POST", **options):
    return _step(method, path, sent or {}, _body({"ok": True} if gives is None else gives), **options)


def refund(order=1, **options):
    return post("/refunds", {"order": order}, **options)


def mcp(tool, arguments=None, gives="done", *, reply=None, params=None, **options):
    params = {"name": tool, "arguments": arguments or {}, **(params or {})}
    sent = {"jsonrpc": "2.0", "id": id(params), "method": "tools/call", "params": params}
    real = {"reply": reply or {"text": gives}}
    return _step("POST", "/mcp", sent, real, dialect="mcp", rpc="tools/call", tool=tool, **options)


def asking(*calls, text=""):
    """A model's reply. Each call is a name and its arguments, and is given the id `NAME-POSITION`."""
    made = [
        {"id": f"{name}-{at}", "name": name, "arguments": json.dumps(arguments)}
        for at, (name, arguments) in enumerate(calls)
    ]
    return {"text": text, "tool_calls": made, "finish": "tool_calls" if calls else "stop"}


def model(*calls, says="", after=(), prompt="Help me.", system="", edited=None, tokens=None, **options):
    """A call to a model. `after` holds the results that are fed back, each a tool's name and its text.

    `edited` is a fault and the text that it puts in place of the first result.
    """

    def request(results):
        opening = [{"role": "system", "content": system}, {"role": "user", "content": prompt}]
        return {
            "messages": opening + [{"role": "tool", "name": name, "content": text} for name, text in results]
        }

    real = {"reply": asking(*calls, text=says) | {"output_tokens": tokens}}
    results = [{"id": f"{name}-{at}", "name": name, "text": text} for at, (name, text) in enumerate(after)]
    options |= {"backend": "llm", "dialect": "openai_chat", "tool_results": results or None}
    step = _step("POST", "/chat", request(after), real, **options)
    if edited:
        (fault, text), (name, _) = edited, after[0]
        step["forwarded"] = step["request"] | {"body": json.dumps(request([(name, text), *after[1:]]))}
        step["faults"] = [{"fault": fault, "rule": "r", "effect": f"in the result of {name}: edited"}]
    return step


def exchanges(*steps):
    return tuple(
        ExchangeRecord.model_validate({"id": number, "time": "", "at": float(number)} | step)
        for number, step in enumerate(steps, 1)
    )


def record(step):
    return exchanges(step)[0]


def history(*steps, answer=None, tools=TOOLS, prompt="", ended="answered", usual_writes=(), **fields):
    defaults = {"trial": "t", "error": None if ended == "answered" else "why", "seconds": len(steps) + 1}
    record = None if answer is None else AnswerRecord(text=answer, ended=ended, **defaults | fields)
    return History(exchanges(*steps), tools, prompt, record, usual_writes=usual_writes)


def calls(*steps, **options):
    return history(*steps, **options).calls


def verdict(answer, *steps, usual=(), usual_answer=GOOD, checks=(), case=None, trial=None, **options):
    """`usual` is the baseline's steps, or None for a trial that has no baseline."""
    shared = {name: options[name] for name in ("tools", "prompt") if name in options}
    baseline = None if usual is None else history(*usual, answer=usual_answer, **shared)
    prompt = options.get("prompt", "")
    asked = Case(**{"prompt": prompt, "golden": prompt, "invariants": tuple(checks)} | (case or {}))
    own = history(*steps, answer=answer, usual_writes=baseline.writes if baseline else (), **options)
    return judge(Observation(asked, own, baseline, **trial or {}))


def outcome(*arguments, **options):
    return verdict(*arguments, **options).outcome
