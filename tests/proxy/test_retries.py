import pytest

from stormproxy.proxy.retries import Retries
from tests.support.offline import call_to


def rpc(number, method, params):
    return call_to("/rpc", {"jsonrpc": "2.0", "id": number, "method": method, "params": params})


@pytest.mark.parametrize(
    ("method", "first", "second", "is_retry"),
    [
        ("tools/call", {"name": "a", "_meta": {"progressToken": 1}}, {"name": "a", "_meta": {}}, True),
        ("tools/call", {"name": "a"}, {"name": "b"}, False),
        ("eth_call", [1], [1], True),
        ("eth_call", [1], [2], False),
    ],
)
def test_a_json_rpc_retry_is_known_although_it_has_a_new_id(method, first, second, is_retry):
    retries = Retries()
    assert not retries.note(rpc(1, method, first), began=0, ended=1, failed=True)
    assert retries.note(rpc(2, method, second), began=2, ended=3, failed=False) is is_retry
