from hypothesis import given
from hypothesis import strategies as st
from mitmproxy.coretypes.multidict import MultiDict
from mitmproxy.http import Headers

from stormproxy.proxy.mitm import headers

NAMES = st.sampled_from([b"Host", b"host", b"X-A", b"\xff", b""])


@given(st.lists(st.tuples(NAMES, st.binary(max_size=4))), NAMES, st.booleans())
def test_our_lookups_agree_with_the_fields(fields, name, as_text):
    held, asked = Headers(fields), name.decode(errors="surrogateescape") if as_text else name
    values = [each.decode(errors="surrogateescape") for each in MultiDict.get_all(held, name)]
    assert headers.get_all(held, asked) == values
    assert headers.get(held, asked, "absent") == (held[asked] if values else "absent")
    assert headers.contains(held, asked) == bool(values)
