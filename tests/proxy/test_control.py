import threading

import pytest

from tests.support.backend import stream
from tests.support.proxy import Proxy, wait_for


def test_probes(proxy):
    assert [proxy.control.get(path).status_code for path in ("/healthz", "/readyz")] == [200, 200]


def test_metrics_count_what_happened(backend, tmp_path):
    profile = tmp_path / "mixed.yaml"
    profile.write_text(
        "rules:\n- {fault: latency, with: {delay: 100ms}, when: {first: 1}}\n"
        "- {fault: overloaded, name: busy, when: {calls: [2, 3]}}"
    )
    with Proxy("--profile", profile) as proxy, proxy.client() as client:
        assert [client.get(f"{backend.http}/{path}").status_code for path in "abc"] == [200, 503, 503]
        finish = threading.Event()
        backend.answer = stream([b"data: 1\n\n", finish])
        with client.stream("GET", backend.http) as response:
            assert proxy.metric("stormproxy_open_streams") == 1
            finish.set()
            response.read()
        wait_for(lambda: proxy.metric("stormproxy_open_streams") == 0)
        assert proxy.metric("stormproxy_faults_total", fault="overloaded", rule="busy", backend="tool") == 2
        assert proxy.metric("stormproxy_faults_total", fault="latency", rule="mixed#1") == 1
        assert proxy.metric("stormproxy_injected_delay_seconds_total") >= 0.09
        assert proxy.metric("stormproxy_requests_total", status="2xx") == 2
        assert proxy.metric("stormproxy_upstream_latency_seconds_count") == 2
        assert "127.0.0.1" not in proxy.control.get("/metrics").text


@pytest.mark.parametrize("headers", [{"origin": "https://page.test"}, {"host": "rebound.test"}])
def test_web_page_cannot_drive_the_api(proxy, headers):
    assert proxy.control.post("/v1/lanes", headers=headers).status_code == 403


def test_proxied_request_can_read_metrics_and_control_nothing(proxy):
    with proxy.client(base_url=proxy.ready["control"]) as client, proxy.trial({"fault": "reset"}):
        assert "stormproxy_requests" in client.get("/metrics").text
        assert client.post("/v1/lanes").status_code == 403


def test_lane_carries_one_trial_at_a_time(proxy):
    with proxy.trial():
        second = proxy.control.put(
            "/v1/lanes/main/trial", json={"id": "other", "seed": 1, "lease_seconds": 1}
        )
    assert second.status_code == 409


def test_faults_lapse_if_the_driver_vanishes(proxy, backend):
    profile = {"name": "left_on", "rules": [{"fault": "overloaded"}]}
    proxy.control.put(
        "/v1/lanes/main/trial", json={"id": "t", "seed": 1, "lease_seconds": 0.2, "profiles": [profile]}
    )
    wait_for(lambda: proxy.control.get("/v1/lanes/main").json()["trial"] is None)
    with proxy.client() as client:
        assert client.get(backend.http).status_code == 200
