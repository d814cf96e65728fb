"""A session that is served from its file gives the same answers as one that is held in memory."""

import asyncio
import base64
import gc
import json
import tracemalloc
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stormproxy.core.errors import UserError
from stormproxy.redaction.markers import Labeller
from stormproxy.replay.canonical import canonical
from stormproxy.replay.loading import StoredRecording, load_recording
from stormproxy.replay.responses import Served
from stormproxy.replay.rough_keys import RoughKeys
from stormproxy.session.reader import read_session
from stormproxy.session.records import (
    CaseRecord,
    ExchangeRecord,
    RequestRecord,
    SessionHeader,
    Volatility,
    timestamp,
)
from tests.support.proxy import Proxy, wait_for

SECRETS = [Labeller(b"k").marker(text, role, is_password=True) for text in "ab" for role in ("key", "secret")]
WORDS = ["a", "order 1", "order 2", "é", "\ud83d", "localhost:81", "localhost:82", "[REDACTED]", *SECRETS]
NAMES = [
    "id",
    "tool_call_id",
    "function",
    "idempotency_key",
    "request_id",
    "user",
    "_meta",
    "token",
    "a.user",
]
URLS = [
    "http://shop/a",
    "http://SHOP/a",
    "http://shop/a?user=1&b=2",
    "http://shop/a?b=2&user=3",
    "http://127.0.0.1:81/a",
    "http://127.0.0.1:82/a",
    f"http://shop/{SECRETS[0]}",
    *(f"http://shop/a?key={each}" for each in SECRETS),
]
values = st.recursive(
    st.sampled_from([*WORDS, "0123456789abcdef0", 1, 1.0, True, None]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(NAMES), inner, max_size=3),
    max_leaves=6,
)
bodies = st.dictionaries(st.sampled_from(["messages", "jsonrpc", "params", *NAMES]), values, max_size=3)
contents = (
    st.sampled_from([{}, {"body": "user=1&b=2"}, {"body_base64": base64.b64encode(b'{"id": 1}').decode()}])
    | st.sampled_from([{"body": json.dumps({"token": each})} for each in WORDS])
    | st.builds(lambda body, plain: {"body": json.dumps(body, ensure_ascii=plain)}, bodies, st.booleans())
)
requests = st.builds(
    lambda content, **fields: RequestRecord(**fields, **content),
    contents,
    method=st.sampled_from(["GET", "POST"]),
    url=st.sampled_from(URLS),
    headers=st.sampled_from([(), (("content-type", "application/x-www-form-urlencoded"),)]),
)
volatilities = st.builds(
    Volatility, fields=st.sampled_from([(), ("user",)]), patterns=st.sampled_from([(), (), (r"order \d",)])
)


def exchange(number, request, reply="", media_type="text/plain", **fields):
    response = {"status": 200, "end": "complete", "end_ms": 1, "body": f"{number}{reply}"}
    response["headers"] = [("content-type", media_type)]
    usual = {"time": timestamp(), "at": 0, "backend": "tool", "dialect": "http", "source": "backend"}
    return ExchangeRecord(id=number, request=request, response=response, **usual | fields)


def written(path, records):
    header = SessionHeader(time=timestamp(), seed=1)
    path.write_bytes(b"".join(each.as_bytes() + b"\n" for each in (header, *records)))
    return path


def order(number):
    return RequestRecord(method="POST", url="http://shop.test/orders", body=json.dumps({"order": number}))


def large(path):
    return written(path, [exchange(number, order(number), " " * 100_000) for number in range(1, 31)])


def reordered(value):
    return {key: reordered(value[key]) for key in reversed(value)} if isinstance(value, dict) else value


@settings(max_examples=500, deadline=None)
@given(bodies, st.sampled_from(URLS), st.sampled_from([(), ("user",), ("messages.*",)]))
def test_a_request_has_the_rough_key_of_its_shape(body, url, fields):
    volatility, request = (
        Volatility(fields=fields),
        RequestRecord(method="POST", url=url, body=json.dumps(body)),
    )
    keys = RoughKeys(volatility)
    assert keys.of_request("POST", url, json.dumps(reordered(body))) == keys.of_shape(
        canonical(request, volatility)
    )


def test_requests_that_differ_in_a_value_have_different_rough_keys():
    sent = [
        {"id": 1},
        {"id": 2},
        {"messages": [{"content": [{"text": "a"}]}]},
        {"messages": [{"content": [{"text": "b"}]}]},
    ]
    keys = RoughKeys(Volatility())
    assert len({keys.of_request("POST", url, json.dumps(each)) for each in sent for url in URLS[1:4]}) == 12


@settings(max_examples=150, deadline=None)
@given(st.lists(requests, min_size=1, max_size=6), volatilities, st.data())
def test_the_file_and_memory_give_the_same_answers(tmp_path_factory, pool, volatility, data):
    mixed = st.builds(
        lambda request, url: request.model_copy(update={"url": url or request.url}),
        st.sampled_from(pool),
        st.none() | st.sampled_from(URLS),
    )
    recorded = st.builds(
        exchange,
        st.integers(1, 12),
        mixed,
        media_type=st.sampled_from(["text/plain", "text/event-stream"]),
        parent=st.sampled_from([None, None, None, 1, 2]),
        source=st.sampled_from(["backend", "backend", "fault", "proxy"]),
        carried=st.sampled_from([None, None, True]),
        handshake=st.sampled_from([None, True]),
        forwarded=st.sampled_from([None, order(1)]),
    )
    records = data.draw(st.lists(recorded, max_size=12, unique_by=lambda each: each.id))
    path = written(
        tmp_path_factory.mktemp("s") / "s.jsonl", [*records, CaseRecord(draws="", volatility=volatility)]
    )
    held, stored = load_recording(path, (), pytest.fail), StoredRecording(path, (), pytest.fail)
    assert not isinstance(held, StoredRecording) and stored.size == held.size
    for request, keep in data.draw(
        st.lists(st.tuples(mixed | requests, st.booleans()), min_size=4, max_size=15)
    ):
        assert stored.take(request, keep=keep) == held.take(request, keep=keep)
    ours, theirs = (
        (
            each.index.is_handshake("/a"),
            [each.ports.recorded("GET", "127.0.0.1", port, "/a") for port in (90, 82, 91)],
        )
        for each in (stored, held)
    )
    assert ours == theirs


@pytest.mark.parametrize(
    "path", sorted((Path(__file__).parents[1] / "frozen").rglob("*.jsonl")), ids=lambda path: path.name
)
def test_released_sessions_give_the_same_answers_from_their_files(path):
    held, stored = load_recording(path, (), pytest.fail), StoredRecording(path, (), pytest.fail)
    for each in read_session(path).exchanges[::-1] * 2:
        assert stored.take(each.request) == held.take(each.request)


def test_memory_does_not_hold_the_bodies(tmp_path):
    path = written(
        tmp_path / "s.jsonl", [exchange(number, order(number), " " * 100_000) for number in range(300)]
    )
    tracemalloc.start()
    try:
        recording = load_recording(path, (), pytest.fail)
        asyncio.run(recording.finish_indexing())
        assert all(isinstance(recording.take(order(number)), Served) for number in range(300))
        gc.collect()
        assert tracemalloc.get_traced_memory()[0] < path.stat().st_size / 3
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        (b'"id":7,', b'"id":7', "this line is not JSON"),
        (b'"id":7,', b'"id":[],', "id: "),
        (b'7}","method":"POST","url":"http://', b'7}","method":"POST","url":"http://[', "request.url: "),
    ],
)
def test_a_line_that_cannot_be_listed_stops_the_start(tmp_path, old, new, said):
    path = large(tmp_path / "s.jsonl")
    path.write_bytes(path.read_bytes().replace(old, new, 1))
    with pytest.raises(UserError, match=f"s.jsonl:8: {said}"):
        load_recording(path, (), pytest.fail)


def test_an_unfinished_last_line_is_a_warning(tmp_path):
    path, warnings = large(tmp_path / "s.jsonl"), []
    path.write_bytes(path.read_bytes()[:-10])
    assert load_recording(path, (), warnings.append).size == 29
    assert warnings == [f"{path}:31: the last line is unfinished, and was skipped"]


def test_a_file_that_is_overwritten_gives_misses_and_few_warnings(tmp_path):
    path, warnings = large(tmp_path / "s.jsonl"), []
    recording = load_recording(path, (), warnings.append)
    path.write_bytes(b"")
    asyncio.run(recording.finish_indexing())
    assert "s.jsonl:4: this line has changed" in recording.take(order(3)).reason
    assert len(warnings) == 10


def test_the_proxy_serves_a_large_session_and_names_its_damaged_line(here):
    path = large(Path("s.jsonl"))
    path.write_bytes(path.read_bytes().replace(b'"id":7,', b'"id":7,"late":[],'))
    with Proxy("--replay", "s.jsonl", "--no-record") as proxy, proxy.client() as client:
        wait_for(lambda: "s.jsonl:8: late" in proxy.output)
        path.unlink()
        good, bad = (client.post("http://shop.test/orders", json={"order": number}) for number in (30, 7))
    assert (good.status_code, good.text.strip()) == (200, "30")
    assert bad.headers["x-stormproxy-error"] == "replay-miss" and "s.jsonl:8: late" in bad.text
