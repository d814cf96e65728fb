"""Generated legal exchanges go directly and through the proxy. Both ends must see the same either way."""

import os
import random
from dataclasses import dataclass, replace

import pytest

from stormproxy.wire.messages import has_body
from tests.support.raw_http import Http1, Http2, Message, connect, connect_through, http1_bytes, serving

# Each is one connection with up to four exchanges. The variable widens the search.
SEEDS = range(int(os.environ.get("DIFFERENTIAL_SEEDS", "20")))
H1, H2 = "http/1.1", "h2"
# The client's offers and the backend's protocols. The proxy gives a client its first offer, so the last two translate.
ROUTES = {
    "plain": ([H1], None),
    "http1": ([H1], [H1]),
    "http2": ([H2], [H2]),
    "http1-to-http2": ([H1, H2], [H2]),
    "http2-to-http1": ([H2, H1], [H1]),
}
FRAMING = {"host", "content-length", "transfer-encoding", "connection"}
TARGETS = ["/", "/a%2Fb/../c", "//x//", "/p;v=1?q=%20+&q=", "/?", "/v1/chat/completions", "/" + "long" * 100]
FIELDS = [
    ("X-Mixed-Case", "Value"),
    ("x-empty", ""),
    ("x-twice", "1"),
    ("x-twice", "2"),
    ("Set-Cookie", "a=1; Expires=Wed, 21 Oct 2026 07:28:00 GMT"),
    ("Set-Cookie", "b=2"),
    ("x-latin", "caf\xe9"),
    ("x-spaces", "a \t b"),
    ("x_odd.name!", '"quoted, text"'),
    ("x-long", "v" * 1000),
    ("Content-Encoding", "gzip"),
]
TYPES = ["application/json", "text/event-stream", "application/grpc", "application/octet-stream"]
TRAILERS = [("Server-Timing", "db;dur=5"), ("grpc-status", "0"), ("x-sum", "1"), ("x-sum", "2")]


@dataclass
class Case:
    request: Message
    response: Message
    seed: float
    """For the choices that only HTTP/1.1 has."""
    is_last: bool


def generate(seed):
    draw = random.Random(seed)

    def message(start, *, may_have_body):
        sizes = draw.choices([0, 1, 7, 300, 16384, 70000], [2, 3, 3, 3, 1, 1], k=draw.randrange(4))
        made = Message(start, [*draw.sample(FIELDS, draw.randrange(4)), ("Content-Type", draw.choice(TYPES))])
        made.chunks = [draw.randbytes(size) for size in sizes] if may_have_body else []
        if draw.random() < 0.5 and start != 204:
            length = str(len(made.body) if may_have_body else 12).zfill(draw.choice([0, 0, 8]))
            made.headers += [("Content-Length", length)] * draw.choice([1, 1, 2])
        elif may_have_body and draw.random() < 0.5:
            made.trailers = draw.sample(TRAILERS, draw.randint(1, 3))
        return made

    cases, count = [], draw.randint(1, 4)
    for number in range(count):
        method = draw.choice(["GET", "HEAD", "POST", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "PROPFIND"])
        status = draw.choice([200, 200, 200, 201, 204, 206, 301, 304, 404, 417, 429, 500, 599])
        request = message((method, draw.choice(TARGETS)), may_have_body=True)
        request.headers.append(("x-case", f"{seed} {number}"))
        response = message(status, may_have_body=has_body(method, status))
        statuses = draw.choices([100, 102, 103, 199], k=draw.choice([0, 0, 1, 3]))
        if request.body and draw.random() < 0.3:
            request.headers.append(("Expect", "100-continue"))
            statuses = [100, *(each for each in statuses if each != 100)]
        response.interim = [
            Message(each, [("Link", "</a>; rel=preload")] * (each == 103)) for each in statuses
        ]
        cases.append(Case(request, response, draw.random(), number == count - 1))
    return cases


def as_http1(message, case, prefix=""):
    """The message's bytes, in one of the spellings that HTTP/1.1 allows."""
    draw, headers = random.Random(case.seed), list(message.headers)
    is_request = message is case.request
    lengths = [value for name, value in headers if name == "Content-Length"]
    if is_request:
        headers.insert(0, ("Host", "backend.test"))
    elif draw.random() < 0.2:
        headers = [(name, value.replace("; Expires", ";\r\n\tExpires")) for name, value in headers]
    ends_by_closing = case.is_last and not (is_request or message.trailers) and draw.random() < 0.4
    if ends_by_closing:
        headers.append(("Connection", draw.choice(["close", "Close"])))
    elif not lengths and message.start != 204:
        headers.append(("Transfer-Encoding", draw.choice(["chunked", "Chunked"])))
    if lengths and draw.random() < 0.2:
        headers.append(("content-length", f"{lengths[0]}, {lengths[0]}"))
    data = http1_bytes(
        replace(message, headers=headers),
        prefix=prefix,
        has_body=is_request or has_body(case.request.start[0], message.start),
        extension=draw.choice([b"", b";name=value"]),
    )
    return data, ends_by_closing


def send_in_pieces(peer, data, seed):
    draw = random.Random(seed)
    cuts = sorted(draw.randrange(min(len(data), draw.choice([60, len(data)]))) for _ in range(3))
    for start, end in zip([0, *cuts], [*cuts, len(data)], strict=True):
        peer.sendall(data[start:end])


class Script:
    """A backend that gives each request the response of its case."""

    def __init__(self, protocol):
        self.protocol, self.seen = protocol, []

    def case_of(self, request):
        self.seen.append(request)
        seed, number = map(int, dict(request.headers)["x-case"].split())
        return generate(seed)[number]

    def __call__(self, peer):
        if self.protocol == H2:
            end = Http2(peer, is_client=False)
            while True:
                stream_id, request = end.read()
                end.respond(stream_id, self.case_of(request).response)
        end = Http1(peer)
        while request := end.read():
            case = self.case_of(request)
            data, ends_by_closing = as_http1(case.response, case)
            send_in_pieces(peer, data, case.seed)
            if ends_by_closing:
                return


def ask(peer, url, cases, prefix=""):
    """The responses. On odd draws the requests are all sent first: multiplexed, or pipelined if they are small."""
    with peer:
        is_http2 = url.startswith("https") and peer.selected_alpn_protocol() == H2
        end = Http2(peer, is_client=True) if is_http2 else Http1(peer)
        at_once = cases[0].seed < 0.5 and sum(len(case.request.body) for case in cases) < 30000
        responses = []
        for batch in [cases] if at_once else [[case] for case in cases]:
            if is_http2:
                ids = [end.request(case.request, url) for case in batch]
                ended = dict(end.read() for _ in ids)
                responses += [ended[each] for each in ids]
            else:
                data = b"".join(as_http1(case.request, case, prefix)[0] for case in batch)
                send_in_pieces(peer, data, batch[0].seed)
                responses += [end.read(case.request.start[0]) for case in batch]
        return responses


def meaning(message, *, translated):
    """All that an application could learn from a message, but for how often and how its length was spelled."""

    def fields(pairs):
        if translated:
            return [(name.lower(), value) for name, value in pairs if name.lower() not in FRAMING]
        plain = []
        for name, value in pairs:
            if name.lower() != "content-length":
                plain.append((name, value))
            elif (length := (name, int(value))) not in plain:
                plain.append(length)
        return plain

    interim = [(each.start, fields(each.headers)) for each in message.interim]
    return (
        message.start,
        fields(message.headers),
        message.body,
        fields(message.trailers),
        interim,
        message.reset,
    )


@pytest.mark.parametrize("route", ROUTES)
def test_both_ends_see_what_they_see_without_the_proxy(proxy, pki, route):
    offers, protocols = ROUTES[route]
    script, errors = Script(protocols and protocols[0]), proxy.metric("stormproxy_errors_total")

    def observe(peer, cases, prefix=""):
        responses = ask(peer, url, cases, prefix)
        requests, script.seen = sorted(script.seen, key=lambda each: dict(each.headers)["x-case"]), []
        assert [each.body for each in requests] == [case.request.body for case in cases]
        assert [each.body for each in responses] == [case.response.body for case in cases]
        return [meaning(each, translated=len(offers) > 1) for each in requests + responses]

    with serving(script, protocols and pki.server, protocols or [H1]) as url:
        for seed in SEEDS:
            print("seed", seed)
            cases = generate(seed)
            direct = observe(connect(url, roots=pki.ca, offers=offers), cases)
            assert observe(connect_through(proxy, url, offers), cases, "" if protocols else url) == direct
    assert proxy.metric("stormproxy_errors_total") == errors
