"""The metrics, dashboard and alerts, against a real Prometheus."""

import json
import subprocess
from pathlib import Path

import yaml

from stormproxy.proxy.event_log import EventLog
from stormproxy.proxy.interceptor import Interceptor
from stormproxy.proxy.profile_manager import ProfileManager
from stormproxy.redaction.redactor import Redactor
from stormproxy.wire.messages import Request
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


@needs_prometheus
def test_the_other_alerts_fire(here):
    series = {
        'stormproxy_profile_active{instance="a", profile="p"}': "1x90",
        **{
            f'stormproxy_{name}_total{{instance="a", result="failed"}}': "0+600x90"
            for name in ("requests", "retries", "errors", "recording_drops")
        },
    }
    names = ("DeliversNoFaults", "Errors", "LosesRecords", "RetryStorm")
    check = {
        "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
        "eval_time": "80m",
        "exp_samples": [{"labels": f'{{alertname="Stormproxy{name}"}}', "value": 1} for name in names],
    }
    test = {
        "interval": "1m",
        "input_series": [{"series": key, "values": values} for key, values in series.items()],
        "promql_expr_test": [check],
    }
    Path("test.yml").write_text(json.dumps({"rule_files": [str(MONITORING / "alerts.yml")], "tests": [test]}))
    subprocess.run(["promtool", "test", "rules", "test.yml"], check=True)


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
