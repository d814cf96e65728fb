"""The metrics, dashboard and alerts, against a real Prometheus."""

import json
import subprocess
from pathlib import Path

import pytest
import yaml

from stormproxy.proxy.event_log import EventLog
from stormproxy.proxy.interceptor import Interceptor
from stormproxy.proxy.profile_manager import ProfileManager
from stormproxy.redaction.redactor import Redactor
from stormproxy.wire.messages import Request, Response
from tests.support import chat
from tests.support.backend import stream
from tests.support.prometheus import needs_prometheus, prometheus
from tests.support.proxy import Proxy, wait_for

MONITORING = Path(__file__).parents[2] / "examples/monitoring"
ALERTS = {
    rule["alert"]: rule["expr"]
    for rule in yaml.safe_load((MONITORING / "alerts.yml").read_text())["groups"][0]["rules"]
}


@needs_prometheus
def test_every_panel_has_data_and_alerts_follow_the_proxy(here, backend):
    Path("mine.yaml").write_text(
        "rules: [{fault: latency, with: {delay: 10ms}, when: {first: 1}}, {fault: overloaded, when: {first: 2}}]"
    )
    opening, *rest = chat.events()
    backend.answer = stream([opening, 0.3, *rest])
    with (
        Proxy("--profile", "mine.yaml") as proxy,
        prometheus(proxy.ready["control"]) as query,
        proxy.client() as client,
    ):

        def firing():
            return {name for name, expression in ALERTS.items() if query(expression)}

        def ask():
            return client.post(
                f"{backend.http}/v1/chat/completions", json=chat.QUESTION | {"stream": True}
            ).status_code

        wait_for(lambda: firing() == {"StormproxySeesNoTraffic", "StormproxyFaultsLeftOn"})
        assert [ask() for _ in range(4)] == [503, 503, 200, 200]
        wait_for(lambda: firing() == {"StormproxyFaultsLeftOn"})
        assert [
            proxy.metric("stormproxy_retries_total", result=each) for each in ("failed", "succeeded")
        ] == [1, 1]
        assert proxy.metric("stormproxy_time_to_first_token_seconds_sum") >= 0.6
        backend.answer = stream([opening])
        assert ask() == 200
        counts = {("ok", "backend"): 2, ("server_error", "fault"): 2, ("broken", "backend"): 1}
        for (result, source), count in counts.items():
            labels = {"backend": "llm", "result": result, "source": source}
            wait_for(lambda: proxy.metric("stormproxy_exchanges_total", **labels) == count)  # noqa: B023

        for panel in json.loads((MONITORING / "dashboard.json").read_text())["panels"]:
            for target in panel["targets"]:
                expression = target["expr"].replace("$instance", ".*").replace("$__rate_interval", "1m")
                wait_for(lambda expression=expression: query(expression))
        subprocess.run(
            ["promtool", "check", "metrics"], input=proxy.control.get("/metrics").content, check=True
        )
        Path("mine.yaml").write_text("rules: oops")
        wait_for(lambda: "StormproxyProfileRefused" in firing())
        proxy.stop()
        wait_for(lambda: "StormproxyDown" in firing())


def assert_alerts(series, names, after="80m"):
    """`series` maps each series to the values that promtool gives it, minute by minute."""
    check = {
        "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
        "eval_time": after,
        "exp_samples": [{"labels": f'{{alertname="Stormproxy{name}"}}', "value": 1} for name in names],
    }
    test = {
        "interval": "1m",
        "input_series": [{"series": key, "values": values} for key, values in series.items()],
        "promql_expr_test": [check],
    }
    rules = {"rule_files": [str(MONITORING / "alerts.yml")], "evaluation_interval": "20m"}
    Path("test.yml").write_text(json.dumps(rules | {"tests": [test]}))
    subprocess.run(["promtool", "test", "rules", "test.yml"], check=True)


@needs_prometheus
def test_the_other_alerts_fire(here):
    series = {
        'stormproxy_profile_active{instance="a", profile="p"}': "1x90",
        **{
            f'stormproxy_{name}_total{{instance="a", backend="llm", result="failed"}}': "0+600x90"
            for name in ("exchanges", "retries", "errors", "recording_drops")
        },
    }
    assert_alerts(series, ("DeliversNoFaults", "Errors", "LosesRecords", "RetryStorm"))


@needs_prometheus
@pytest.mark.parametrize(
    ("result", "source", "each_minute", "alerts"),
    [
        ("broken", "backend", 30, ["BackendFails"]),
        ("broken", "backend", 10, []),
        ("client_error", "backend", 300, []),
        ("broken", "fault", 30, []),
        ("broken", "fault", 300, ["FailsMostCalls"]),
    ],
)
def test_real_and_injected_failures_raise_different_alerts(here, result, source, each_minute, alerts):
    name = 'stormproxy_exchanges_total{{instance="a", backend="llm", result="{}", source="{}"}}'.format
    assert_alerts({name("ok", "backend"): "0+100x90", name(result, source): f"0+{each_minute}x90"}, alerts)


@needs_prometheus
@pytest.mark.parametrize(
    ("requests", "unselective"), [(0, "SeesNoTraffic"), (3, "DeliversNoFaults")], ids=["idle", "busy"]
)
def test_the_shipped_manifest_raises_no_alert_without_test_traffic(here, requests, unselective):
    def series_under(profile):
        """The proxy's own metrics, with each counter rising every minute as it did in the first."""
        Path("staging.yaml").write_text(profile)
        interceptor = Interceptor(EventLog(None), Redactor(), None, paced=False)
        lane = ProfileManager(interceptor, 1, [Path("staging.yaml")]).main
        for _ in range(requests):
            exchange = interceptor.begin(lane, Request("GET", "https", "shop.test", 443, "/orders"))
            exchange.start()
            for step in Response(200, (), b"{}").steps():
                exchange.from_backend(step)
            exchange.settle()
        lines = interceptor.metrics.page().body.decode().splitlines()
        samples = (line.rsplit(" ", 1) for line in lines if line.startswith("stormproxy_"))
        return {name: f"0+{value}x800" if "_total" in name else f"{value}x800" for name, value in samples}

    manifest = next(yaml.safe_load_all((MONITORING.parent / "kubernetes/sidecar.yaml").read_text()))
    assert_alerts(series_under(manifest["data"]["staging.yaml"]), [], after="13h")
    for_everyone = "rules: [{fault: overloaded, match: {backend: llm}}]"
    assert_alerts(series_under(for_everyone), [unselective, "FaultsLeftOn"], after="13h")


def test_labels_stay_bounded_under_ten_thousand_hosts_paths_and_models(here):
    Path("all.yaml").write_text("rules: [{fault: overloaded}]")
    engine = Interceptor(EventLog(None), Redactor(), None, paced=False)
    lane, sizes = ProfileManager(engine, 1, [Path("all.yaml")]).main, set()
    for number in range(10_000):
        body = json.dumps(chat.QUESTION | {"model": f"model-{number}"}).encode()
        exchange = engine.begin(
            lane, Request("POST", "https", f"host{number}.test", 443, f"/{number}/chat/completions", (), body)
        )
        exchange.start()
        exchange.settle()
        if number in (0, 9_999):
            sizes.add((page := engine.metrics.page().body).count(b"\n"))
    assert len(sizes) == 1 and b'status="5xx"} 10000.0' in page
