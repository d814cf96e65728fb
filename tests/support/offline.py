"""Runs rules on a reply with no sockets, and with no waiting."""

import json
from types import SimpleNamespace

from stormproxy.dialects import recognise
from stormproxy.dialects.framing import framing_for
from stormproxy.proxy.exchange import Dial, Exchange, Observer
from stormproxy.rules.profile import Profile
from stormproxy.rules.schedule import Schedule
from stormproxy.wire.messages import Data, End, Head, Request, Wait


def call_to(path, body=None, host="backend.test", headers=(), method="POST"):
    content = body if isinstance(body, bytes) else b"" if body is None else json.dumps(body).encode()
    return recognise(Request(method, "https", host, 443, path, tuple(headers), content))


def schedule(*rules, seed=1):
    return Schedule([Profile.model_validate({"name": "test", "rules": list(rules)})], seed, 0)


def through(rules, call, reply, now=0):
    """`rules` is one rule or a schedule, and `reply` is what a Backend would send."""
    shots = (rules if isinstance(rules, Schedule) else schedule(rules)).fire(call, now)
    exchange, given = Exchange(call, shots, Observer()), []
    exchange.start()
    while exchange.outbox:
        action = exchange.outbox.popleft()
        if isinstance(action, Dial):
            for step in (Head(reply.status, tuple(reply.headers)), *map(Data, reply.parts), End()):
                exchange.from_backend(step)
        elif isinstance(action, Wait):
            exchange.resume()
        else:
            given.append(action)
    assert exchange.proxy_error is None
    head = given[0] if isinstance(given[0], Head) else Head(0)
    pieces = [step.content for step in given if isinstance(step, Data)]
    return SimpleNamespace(
        status=head.status,
        headers=dict(head.headers),
        pieces=pieces,
        body=b"".join(pieces),
        reply=call.dialect.read(framing_for(head.headers).split(b"".join(pieces))),
        sent=exchange.forwarded.body,
        shots=shots,
        delivered=[shot for shot in shots if shot.delivered],
    )
