"""`--mark-injected`."""

from contextlib import suppress

import httpx

from tests.support import chat
from tests.support.proxy import Proxy

MARK = "x-stormproxy-fault"
SLOW = {"fault": "latency", "with": {"delay": "1ms"}}


def mark_on(client, origin):
    with client.stream(
        "POST", f"{origin}/v1/chat/completions", json=chat.QUESTION | {"stream": True}
    ) as reply:
        with suppress(httpx.TransportError):
            reply.read()
        return reply.headers.get(MARK)


def test_only_a_reply_with_a_fault_is_marked_and_a_replay_marks_it_again(here, pki, backend):
    cases = [
        ([], None),
        ([{"fault": "overloaded"}], "overloaded"),
        ([{"fault": "cut"}, SLOW], "cut, latency"),
        ([{"fault": "session_expired"}], None),
    ]
    with Proxy("--mark-injected", "--upstream-ca", pki.ca) as proxy:
        for origin in (backend.http, backend.h2):
            for rules, mark in cases:
                with proxy.trial(*rules) as trial, proxy.client(http2=True) as client:
                    assert mark_on(client, origin) == mark
                assert MARK not in str(trial.exchanges)
    with Proxy("--mark-injected", "--replay", proxy.ready["session"]) as replay, replay.client() as client:
        assert [mark_on(client, backend.http) for _ in cases] == [None, "overloaded", "cut", None]


def test_no_reply_is_marked_by_default(proxy, backend):
    with proxy.trial({"fault": "overloaded"}) as trial, proxy.client() as client:
        assert mark_on(client, backend.http) is None
    assert trial.faults == ["overloaded"]
