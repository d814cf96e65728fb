"""Switching, clearing, reloading and draining a proxy that is running."""

import json
import signal
import ssl
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest

from stormproxy.network.addresses import free_port
from tests.support.backend import stream
from tests.support.proxy import Proxy, read_lines, stormproxy, wait_for

pytestmark = pytest.mark.usefixtures("here")
EVENTS = [b"data: %d\n\n" % number for number in range(6)]


def control(proxy, *arguments):
    return stormproxy("control", *arguments, "--control", proxy.ready["control"])


def status(proxy):
    return proxy.control.get("/v1/status").json()


def test_profiles_are_switched_timed_and_cleared(backend):
    Path("busy.yaml").write_text("rules: [{fault: overloaded, match: {header: {X-Chaos: true}}}]")
    with Proxy() as proxy, proxy.client(headers={"x-chaos": "true"}) as client, proxy.client() as customer:
        assert "busy#1 (overloaded): 0 matched" in control(proxy, "apply", "busy.yaml").stdout
        assert [each.get(backend.http).status_code for each in (client, customer)] == [503, 200]
        timed = json.loads(control(proxy, "apply", "api_outage", "--for", "0.3s", "--json").stdout)
        assert (timed["profiles"], 0 < timed["seconds_left"] <= 0.3) == (["api_outage"], True)
        wait_for(lambda: status(proxy)["profiles"] == ["busy"])
        assert (
            proxy.metric("stormproxy_profile_active")
            == proxy.metric("stormproxy_profile_active", profile="busy")
            == 1
        )

        second = json.loads(control(proxy, "new-session", "--json").stdout)["session"]
        assert "none" in control(proxy, "clear").stdout.splitlines()[0]
        assert client.get(backend.http).status_code == 200
        assert "did you mean 'api_outage'" in control(proxy, "apply", "api_outrage").stderr
        for body in (
            {"profiles": [str(Path("busy.yaml").absolute())]},
            {"profiles": "api_outage", "for": 5},
            [],
        ):
            assert proxy.control.put("/v1/profiles", json=body).status_code == 400
        assert control(proxy, "ready").returncode == 0
    assert stormproxy("show", proxy.ready["session"]).stdout.count("From ") == 3
    assert [line["type"] for line in read_lines(second)] == ["session", "profiles", "exchange"]
    assert read_lines(second)[0]["profiles"][0]["name"] == "busy"
    assert (
        control(proxy, "ready").returncode,
        "no stormproxy answers" in control(proxy, "status").stderr,
    ) == (1, True)


def test_control_acts_on_every_address_and_fails_if_one_does_not_answer():
    with Proxy("--profile", "api_outage") as first, Proxy("--profile", "api_outage") as second:
        both = ["--control", first.ready["control"], "--control", second.ready["control"]]
        states = json.loads(stormproxy("control", "status", "--json", *both).stdout)
        assert [each["profiles"] for each in states] == [["api_outage"]] * 2
        done = stormproxy("control", "clear", "--control", f"127.0.0.1:{free_port()}", *both)
        assert [status(each)["profiles"] for each in (first, second)] == [[], []]
    assert (done.returncode, done.stdout.count("Profiles    none")) == (2, 2)
    assert "1 of 3 proxies did not do it" in done.stderr


def test_an_outage_that_is_over_stays_over_when_other_rules_come_and_go(backend):
    Path("once.yaml").write_text("rules: [{fault: overloaded, when: {first: 1}}]")
    Path("other.yaml").write_text("rules: [{fault: garbage, match: {path: /a}}]")
    with Proxy("--profile", "once.yaml", "--profile", "other.yaml") as proxy, proxy.client() as client:
        assert client.get(backend.http).status_code == 503
        proxy.control.put("/v1/profiles", json={"profiles": "high_latency", "for": "0.1s"})
        wait_for(lambda: status(proxy)["profiles"] == ["once", "other"])
        assert client.get(backend.http).status_code == 200
        Path("other.yaml").write_text("rules: [{fault: auth_error, match: {path: /b}}]")
        wait_for(lambda: status(proxy)["rules"][1]["fault"] == "auth_error")
        assert client.get(backend.http).status_code == 200
        proxy.control.put("/v1/profiles", json={"profiles": "once"})
        assert client.get(backend.http).status_code == 503


@pytest.mark.parametrize(
    "rule",
    [
        {"fault": "hang"},
        {"fault": "stall", "with": {"duration": "1h", "keepalive": "1m"}},
        {"fault": "slow_stream", "with": {"delay": "1h"}},
    ],
    ids=lambda rule: rule["fault"],
)
def test_clearing_releases_what_is_held(proxy, backend, rule):
    backend.answer = stream(EVENTS)
    before = proxy.metric("stormproxy_faults_total")
    proxy.control.put(
        "/v1/profiles", json={"profiles": [{"name": "held", "rules": [rule]}]}
    ).raise_for_status()
    with proxy.client() as client, ThreadPoolExecutor() as pool:
        held = pool.submit(client.get, backend.https)
        wait_for(lambda: proxy.metric("stormproxy_faults_total") > before)
        proxy.control.delete("/v1/profiles")
        assert held.result().content.replace(b": keep-alive\n\n", b"") == b"".join(EVENTS)


def test_clearing_stops_a_drivers_trial_too(proxy, backend):
    with proxy.trial({"fault": "overloaded"}) as trial, proxy.client() as client:
        proxy.control.delete("/v1/profiles")
        assert client.get(backend.http).status_code == 200
    assert "cleared" in trial.problems[0]


def test_an_edit_is_loaded_and_a_bad_one_is_not(backend):
    def edit(text):
        Path("draft").write_text(text)
        Path("draft").replace("mine.yaml")

    edit("rules: [{fault: overloaded}]")
    with Proxy("--profile", "mine.yaml") as proxy, proxy.client() as client:
        edit("rules:\n- fault: auth_eror")
        (why,) = wait_for(lambda: status(proxy)["reload_errors"])
        assert "mine.yaml:2" in why and "auth_error" in why and "rules from before" in proxy.output
        assert (client.get(backend.http).status_code, proxy.metric("stormproxy_profile_reload_errors")) == (
            503,
            1,
        )
        edit("rules: [{fault: auth_error}]")
        wait_for(lambda: client.get(backend.http).status_code == 401)

        proxy.control.delete("/v1/profiles")
        edit("rules: oops")
        wait_for(lambda: status(proxy)["reload_errors"])
        edit("rules: [{fault: server_error}]")
        wait_for(lambda: not status(proxy)["reload_errors"])
        assert client.get(backend.http).status_code == 200
        proxy.control.put("/v1/profiles", json={"profiles": ["mine"]})
        assert client.get(backend.http).status_code == 500


@pytest.mark.parametrize(("drain", "end"), [("1m", "complete"), ("0.2s", "open")])
def test_sigterm_lets_a_stream_finish_for_a_bounded_time(backend, drain, end):
    finish = threading.Event()
    backend.answer = stream([EVENTS[0], finish, EVENTS[1]])
    with (
        Proxy("--drain", drain) as proxy,
        proxy.client() as client,
        client.stream("GET", backend.http) as response,
    ):
        proxy.process.send_signal(signal.SIGTERM)
        if end == "complete":
            wait_for(lambda: proxy.control.get("/readyz").status_code == 503)
            with pytest.raises(httpx.ConnectError):
                client.get(backend.http)
            finish.set()
            assert response.read() == b"".join(EVENTS[:2])
        assert proxy.process.wait(30) == 0
    finish.set()
    assert [each["response"]["end"] for each in proxy.exchanges()] == [end]


def test_sigterm_waits_for_traffic_that_is_not_intercepted(backend, pki):
    finish, tls = threading.Event(), ssl.create_default_context(cafile=pki.ca)
    backend.answer = stream([finish, *EVENTS])
    for url in (backend.http, backend.https):
        finish.clear()
        with Proxy("--drain", "1m", "--intercept", "other.test") as proxy, ThreadPoolExecutor() as pool:
            asked = pool.submit(httpx.get, url, proxy=proxy.url, verify=tls, timeout=30)
            wait_for(lambda: backend.seen and backend.seen.pop())
            proxy.process.send_signal(signal.SIGTERM)
            wait_for(lambda: proxy.control.get("/readyz").status_code == 503)
            finish.set()
            assert (asked.result().content, proxy.process.wait(30)) == (b"".join(EVENTS), 0)
