"""nginx closes an HTTP/2 connection after so many requests. benchmarks/proxy/goaway.py does this at full size."""

import pytest

from tests.support.nginx import NGINX, nginx, post_many, times_processed
from tests.support.raw_http import connect_through

pytestmark = pytest.mark.skipif(not NGINX, reason="needs nginx")


@pytest.mark.parametrize(("at_once", "streams"), [(1, 128), (60, 128), (60, 3)])
def test_every_post_is_processed_once_and_answered(proxy, pki, tmp_path, at_once, streams):
    settings = f"keepalive_requests 7; http2_max_concurrent_streams {streams};"
    with nginx(tmp_path, pki.server, settings) as url, connect_through(proxy, url, ["h2"]) as peer:
        assert post_many(peer, url, 100, at_once) == 100
    assert times_processed(tmp_path) == {1: 100}
