import pytest

from stormproxy.core.errors import UserError
from stormproxy.network.addresses import Address
from stormproxy.network.corporate import CorporateProxy
from stormproxy.network.environment import agent_variables

CORPORATE = {"HTTPS_PROXY": "gateway.test:3128", "NO_PROXY": ".inside.test, 10.0.0.0/8,db.test:5432"}


@pytest.mark.parametrize(
    ("host", "port", "chained"),
    [
        ("api.test", 443, True),
        ("a.inside.test", 443, False),
        ("notinside.test", 443, True),
        ("10.1.2.3", 443, False),
        ("db.test", 5432, False),
        ("db.test", 443, True),
        ("localhost", 443, False),
        ("::1", 443, False),
    ],
)
@pytest.mark.parametrize("exported", [False, True], ids=["as inherited", "after stormproxy env"])
def test_no_proxy_and_loopback_are_dialled_directly(host, port, chained, exported, tmp_path):
    environment = CORPORATE | (agent_variables("http://127.0.0.1:1", tmp_path, CORPORATE) if exported else {})
    hop = CorporateProxy(environment).hop_for("https", Address(host, port))
    assert (hop and str(hop)) == ("http://gateway.test:3128" if chained else None)


def test_socks_is_refused_without_showing_its_password():
    with pytest.raises(UserError, match="HTTP_PROXY") as raised:
        CorporateProxy({"ALL_PROXY": "socks5://me:hunter2@gateway.test"})
    assert "hunter2" not in str(raised.value)
