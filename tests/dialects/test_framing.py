import itertools
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stormproxy.dialects.framing import framing_for
from stormproxy.session.records import ReplyRecord
from stormproxy.wire.compression import Decoder, encode
from stormproxy.wire.json_values import parse

BODIES = {
    "text/event-stream": '\ufeffdata: {"a":"é"}\r\n\r\n: ping\n\n'.encode()
    + b"event: x\ndata: [1,\ndata: 2]\n\ndata:3\r\rdata: 4",
    "application/x-ndjson": '{"a":"é"}\r\n\n[1,2]\n3\n4'.encode(),
}


@pytest.mark.parametrize("media_type", BODIES)
@given(cuts=st.lists(st.integers(0, 80)))
def test_events_do_not_depend_on_where_the_network_splits(media_type, cuts):
    body, framing = BODIES[media_type], framing_for([("Content-Type", f"{media_type}; charset=utf-8")])
    edges = [0, *sorted(cuts), None]
    events = [event for at, end in itertools.pairwise(edges) for event in framing.feed(body[at:end])]
    events += framing.close()
    assert [event.data for event in events if not event.is_filler] == [{"a": "é"}, [1, 2], 3, 4]
    assert b"".join(map(framing.render, events)) == body


@given(st.sampled_from(["gzip", "deflate", "br", "zstd"]), st.lists(st.binary(), min_size=1))
def test_each_compressed_chunk_can_be_read_as_it_arrives(encoding, chunks):
    decoder = Decoder(encoding)
    assert [decoder.feed(chunk) for chunk in encode(encoding, chunks)] == chunks


TEXTS = st.text(st.characters(), max_size=8) | st.just("half of \ud83d")
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | TEXTS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXTS, inner, max_size=3),
    max_leaves=6,
)


@given(value=VALUES, encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]))
def test_json_is_read_as_the_standard_library_reads_it(value, encoding):
    text = json.dumps([value, 10**30])
    assert repr(parse(text.encode(encoding))) == repr(parse(text)) == repr(json.loads(text))


def test_half_an_emoji_survives_a_session_line():
    assert parse(ReplyRecord(text="half of \ud83d").as_bytes())["text"] == "half of \ud83d"
