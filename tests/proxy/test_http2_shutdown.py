"""GOAWAY and refused streams: no reply is lost, and no request that was processed is sent twice."""

import itertools
import threading

import pytest
from h2.errors import ErrorCodes

from tests.support.proxy import wait_for
from tests.support.raw_http import Http2, Message, connect_through, serving


def post(body):
    return Message(("POST", "/"), chunks=[body])


def echo(end, stream_id, request):
    end.respond(stream_id, Message(200, chunks=request.chunks, trailers=request.trailers))


class Backend:
    """Runs a script on each of its first connections, and then echoes. It notes every request that arrives."""

    def __init__(self, *scripts, **settings):
        self.scripts, self.settings = scripts, settings
        self.arrivals = []
        self.closed = threading.Event()
        self._numbers = itertools.count()

    def __call__(self, peer):
        number, end = next(self._numbers), Http2(peer, is_client=False, **self.settings)

        def read():
            stream_id, request = end.read()
            self.arrivals.append((number, request.body))
            return stream_id, request

        try:
            if number < len(self.scripts) and self.scripts[number](end, read) == "hang up":
                return
            while True:
                echo(end, *read())
        finally:
            self.closed.set()


@pytest.fixture
def exchange(proxy, pki):
    """Sends requests at once over HTTP/2, and gives their responses in the same order."""

    def run(backend, *requests):
        with serving(backend, pki.server, ["h2"]) as url, connect_through(proxy, url, ["h2"]) as peer:
            client = Http2(peer, is_client=True)
            ids = [client.request(request, url) for request in requests]
            ended = dict(client.read() for _ in ids)
            return [ended[each] for each in ids]

    return run


@pytest.mark.parametrize("warns_first", [False, True])
def test_accepted_streams_finish_and_later_ones_move_to_a_new_connection(exchange, warns_first):
    def script(end, read):
        first, *_ = read(), read(), read()
        if warns_first:
            end.go_away(2**31 - 1)
        end.go_away(first[0])
        echo(end, *first)

    backend, last = Backend(script), Message(("POST", "/"), chunks=[b"c" * 100_000], trailers=[("sum", "1")])
    responses = exchange(backend, post(b"a"), post(b"b"), last)
    assert [(each.body, each.trailers) for each in responses] == [
        (b"a", []),
        (b"b", []),
        (last.body, last.trailers),
    ]
    assert [body for number, body in backend.arrivals if number == 1] == [b"b", last.body]


def test_a_new_request_avoids_a_draining_connection_which_closes_when_idle(proxy, pki):
    may_finish = threading.Event()

    def script(end, read):
        slow, quick = read(), read()
        end.go_away(quick[0])
        echo(end, *quick)
        may_finish.wait(20)
        echo(end, *slow)

    backend = Backend(script)
    with serving(backend, pki.server, ["h2"]) as url, connect_through(proxy, url, ["h2"]) as peer:
        client = Http2(peer, is_client=True)
        client.request(post(b"slow"), url)
        for body in (b"quick", b"new"):
            client.request(post(body), url)
            assert client.read()[1].body == body
        may_finish.set()
        assert client.read()[1].body == b"slow"
        assert backend.closed.wait(10)
    assert backend.arrivals == [(0, b"slow"), (0, b"quick"), (1, b"new")]


@pytest.mark.parametrize("offers", [["h2"], ["http/1.1", "h2"]])
@pytest.mark.parametrize("refusals", [1, 2])
def test_a_refused_stream_is_sent_again_and_counts_as_one_exchange(proxy, pki, offers, refusals):
    def script(end, read):
        for _ in range(refusals):
            end.reset(read()[0], ErrorCodes.REFUSED_STREAM)

    backend = Backend(script)
    with serving(backend, pki.server, ["h2"]) as url, proxy.client(offers, http2=True) as client:
        with proxy.trial() as trial:
            assert client.post(url, content=b"a").content == b"a"
    assert [number for number, _ in backend.arrivals] == ([0, 0] if refusals == 1 else [0, 0, 1])
    assert [each.get("backend_error") for each in trial.exchanges] == [None]


@pytest.mark.parametrize("by_goaway", [False, True])
def test_a_backend_that_always_refuses_is_given_up_on(exchange, by_goaway):
    def script(end, read):
        while stream_id := read()[0]:
            end.go_away(0) if by_goaway else end.reset(stream_id, ErrorCodes.REFUSED_STREAM)

    backend = Backend(*[script] * 20)
    assert exchange(backend, post(b"a"))[0].reset == ErrorCodes.REFUSED_STREAM
    assert len(backend.arrivals) == 6


@pytest.mark.parametrize(
    "ending", ["goaway and close", "goaway with error", "close", "reset", "false refusal"]
)
def test_a_request_that_may_have_been_processed_is_never_sent_again(exchange, ending):
    def script(end, read):
        stream_id, _ = read()
        if ending == "reset":
            end.reset(stream_id, ErrorCodes.INTERNAL_ERROR)
        elif ending == "goaway with error":
            end.go_away(stream_id, ErrorCodes.INTERNAL_ERROR)
        elif ending == "false refusal":
            end.state.send_headers(stream_id, [(":status", "200")])
            end.flush()
            end.go_away(0)
        else:
            if ending == "goaway and close":
                end.go_away(stream_id)
            return "hang up"
        return None

    backend = Backend(script)
    assert exchange(backend, post(b"a"))[0].reset == ErrorCodes.INTERNAL_ERROR
    assert backend.arrivals == [(0, b"a")]


def test_requests_that_wait_for_a_free_stream_outlive_the_connection(proxy, pki):
    is_queued = threading.Event()

    def script(end, read):
        echo(end, *read())
        read()
        is_queued.wait(20)
        return "hang up"

    backend = Backend(script, max_concurrent_streams=1)
    with serving(backend, pki.server, ["h2"]) as url, connect_through(proxy, url, ["h2"]) as peer:
        client = Http2(peer, is_client=True)
        client.request(post(b"settings are known now"), url)
        client.read()
        with proxy.trial():
            lost, cancelled, queued = (
                client.request(post(body), url) for body in (b"lost", b"no", b"queued")
            )
            client.reset(cancelled, ErrorCodes.CANCEL)
            wait_for(lambda: proxy.metric("stormproxy_open_exchanges") == 2)
            is_queued.set()
            ended = dict(client.read() for _ in range(2))
    assert (ended[lost].reset, ended[queued].body) == (ErrorCodes.INTERNAL_ERROR, b"queued")
    assert backend.arrivals[1:] == [(0, b"lost"), (1, b"queued")]


def test_the_code_of_a_reset_reaches_the_client(exchange):
    backend = Backend(lambda end, read: end.reset(read()[0], ErrorCodes.HTTP_1_1_REQUIRED))
    assert exchange(backend, post(b"a"))[0].reset == ErrorCodes.HTTP_1_1_REQUIRED


def test_a_client_that_sends_goaway_still_gets_its_reply(proxy, pki):
    with serving(Backend(), pki.server, ["h2"]) as url, connect_through(proxy, url, ["h2"]) as peer:
        client = Http2(peer, is_client=True)
        with proxy.trial({"fault": "latency", "with": {"delay": "100ms"}}):
            client.request(post(b"a"), url)
            client.go_away(0)
            assert client.read()[1].body == b"a"
