import httpx
import pytest

from tests.support.backend import whole
from tests.support.proxy import wait_for


def recorded_reply(proxy):
    exchanges = proxy.control.get("/v1/lanes/main/trial").json()["exchanges"]
    return exchanges and exchanges[0].get("upstream", {}).get("end") == "complete"


@pytest.mark.parametrize("protocol", ["http", "https", "h2"])
def test_the_backend_gets_the_write_only_after_the_client_has_hung_up(proxy, backend, protocol):
    backend.answer = whole({"id": "rf_1"}, 201)
    with proxy.trial({"fault": "late_commit", "with": {"delay": "10ms"}}) as trial:
        with proxy.client(http2=protocol == "h2") as client:
            url = f"{getattr(backend, protocol)}/refunds?now=1"
            with pytest.raises(httpx.ReadTimeout):
                client.post(
                    url, json={"order": 1}, headers={"x-team": "a"}, timeout=httpx.Timeout(30, read=0.3)
                )
        wait_for(lambda: recorded_reply(proxy))
    ((seen,), (exchange,)) = backend.seen, trial.exchanges
    assert (seen.target, seen.json, seen.header("x-team")) == ("/refunds?now=1", {"order": 1}, "a")
    assert (exchange["response"]["end"], exchange["upstream"]["status"]) == ("abandoned", 201)


def test_a_read_overtakes_the_write(proxy, backend):
    rule = {"fault": "late_commit", "with": {"timeout": 0, "delay": "1h"}}
    with proxy.trial(rule) as trial, proxy.client() as client:
        with pytest.raises(httpx.RemoteProtocolError):
            client.post(f"{backend.http}/refunds")
        client.get(f"{backend.http}/refunds")
    assert ([seen.method for seen in backend.seen], trial.faults) == (["GET"], ["late_commit"])
