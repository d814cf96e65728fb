import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stormproxy.dialects.framing import framing_for
from stormproxy.wire.compression import Decoder, encode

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
