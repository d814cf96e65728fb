"""`--otlp`, against a receiver that decodes the official protobufs."""

import json
import subprocess
import sys
import threading
from contextlib import suppress
from types import SimpleNamespace

import httpx
import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Status

from stormproxy.cli.values import traces_url
from stormproxy.core.errors import UserError
from stormproxy.network.addresses import free_port
from stormproxy.proxy.otlp.collector import Collector
from tests.support import chat
from tests.support.backend import Backend, Reply, whole
from tests.support.proxy import FREE_PORTS, STORMPROXY, Proxy, stormproxy, wait_for
from tests.support.stdio import SERVER, Pipe

TRACE, CALLER = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
TRACEPARENT = f"00-{TRACE}-{CALLER}-01"
KEY = "sk-ant-api03-" + "aB3dE6gH9j" * 5


@pytest.fixture
def receiver(pki):
    server = Backend(pki.server)
    server.answer = whole(b"", content_type="application/x-protobuf")
    yield server
    server.stop()


def plain(attributes):
    def value_of(value):
        held = getattr(value, value.WhichOneof("value"))
        return list(map(value_of, held.values)) if value.HasField("array_value") else held

    return {each.key: value_of(each.value) for each in attributes}


def spans_at(receiver):
    """The spans, in the order in which their exchanges began."""
    spans = [
        SimpleNamespace(
            name=span.name,
            trace=span.trace_id.hex(),
            id=span.span_id.hex(),
            parent=span.parent_span_id.hex(),
            attributes=plain(span.attributes),
            events=[(event.name, plain(event.attributes)) for event in span.events],
            failed=span.status.code == Status.STATUS_CODE_ERROR,
            seconds=(span.end_time_unix_nano - span.start_time_unix_nano) / 1e9,
            resource=plain(group.resource.attributes),
        )
        for seen in receiver.seen
        for group in ExportTraceServiceRequest.FromString(seen.body).resource_spans
        for scope in group.scope_spans
        for span in scope.spans
    ]
    return sorted(spans, key=lambda span: span.attributes["stormproxy.exchange.id"])


def ask(client, backend, traceparent=TRACEPARENT, **more):
    with suppress(httpx.TransportError):
        body = json.dumps(chat.QUESTION | more)
        client.post(f"{backend.http}/v1/chat/completions", content=body, headers={"traceparent": traceparent})


def test_each_call_is_a_span_under_its_callers_trace(here, backend, receiver):
    port = free_port()
    variables = {
        "OTEL_EXPORTER_OTLP_HEADERS": "authorization=Basic%20cGs6c2VjcmV0LWtleQ==",
        **dict.fromkeys(("HTTP_PROXY", "http_proxy"), f"http://127.0.0.1:{port}"),
    }
    options = ("--otlp", f"{receiver.http}/otel", "--replica", "blue", "--listen", f"127.0.0.1:{port}")
    with Proxy(*options, env=variables) as proxy, proxy.client() as client:
        ask(client, backend)
        with proxy.trial({"fault": "cut"}, {"fault": "latency", "with": {"delay": "50ms"}}):
            ask(client, backend, stream=True)
        client.get(f"{backend.http}/orders/7?note=depot")
        ask(client, backend, f"00-{TRACE}-{CALLER}-00")
        client.post(f"{backend.http}/v1/traces")
        with Pipe([STORMPROXY, "mcp", "--", *SERVER, "server.log", backend.http], proxy.env) as pipe:
            pipe.send(id=1, method="tools/list")
            pipe.read()
            pipe.call(2, "refund", _meta={"traceparent": TRACEPARENT})
            pipe.read()
            pipe.text_of(3, "get_order")
            pipe.send(id=4, method="prompts/get")
            pipe.read()
        wait_for(lambda: receiver.seen)

    assert {(seen.target, seen.header("authorization")) for seen in receiver.seen} == {
        ("/otel/v1/traces", "Basic cGs6c2VjcmV0LWtleQ==")
    }
    assert not any(receiver.http in event["url"] for event in proxy.events("exchange"))
    sent = b"".join(seen.body for seen in receiver.seen)
    assert [word for word in (b"Where is", b"depot", b"A-1", b"shipped") if word in sent] == []

    whole_reply, cut, order, refund, its_request, untraced, its_lookup, unknown = spans_at(receiver)
    assert (whole_reply.name, whole_reply.failed, whole_reply.events) == ("chat test-model", False, [])
    assert {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "openai",
        "gen_ai.request.model": "test-model",
        "gen_ai.usage.input_tokens": 9,
        "gen_ai.usage.output_tokens": 12,
    }.items() <= whole_reply.attributes.items()
    assert whole_reply.attributes["gen_ai.response.finish_reasons"] == ["stop"]
    assert (order.resource["service.name"], order.resource["service.instance.id"]) == ("stormproxy", "blue")
    assert {(each.trace, each.parent) for each in (whole_reply, cut, refund)} == {(TRACE, CALLER)}

    assert cut.failed and cut.seconds >= 0.045
    assert (cut.attributes["error.type"], cut.attributes["stormproxy.source"]) == ("broken", "fault")
    assert [(name, said["stormproxy.fault.name"]) for name, said in cut.events] == [
        ("stormproxy.fault", "cut"),
        ("stormproxy.fault", "latency"),
    ]

    assert (order.name, order.parent) == ("GET 127.0.0.1", "")
    assert (refund.name, refund.attributes["network.transport"]) == ("tools/call refund", "pipe")
    assert (its_request.trace, its_request.parent) == (TRACE, refund.id)
    assert (its_lookup.trace, its_lookup.parent) == (untraced.trace, untraced.id)
    assert len({TRACE, order.trace, untraced.trace}) == 3
    assert unknown.attributes["error.type"] == "-32601"


def test_bodies_come_redacted_and_bounded_over_tls(here, pki, backend, receiver):
    options = ("--otlp", receiver.https, "--otlp-bodies", "--upstream-ca", pki.ca, "--redact", "depot")
    with Proxy(*options) as proxy, proxy.client() as client:
        ask(client, backend, user=f"my key is {KEY}")
        ask(client, backend, model="half of \ud83d", user="long " * 10_000)
    first, second = (span.attributes for span in spans_at(receiver))
    assert "Where is my order?" in first["input.value"] and KEY not in first["input.value"]
    assert first["output.value"] == chat.TEXT.replace("depot", "[REDACTED]")
    assert (second["gen_ai.request.model"], len(second["input.value"])) == ("half of ?", 16_384)


def test_a_collector_that_refuses_or_hangs_disturbs_neither_traffic_nor_exit(here, backend, receiver):
    receiver.answer = whole({}, 401)
    url = receiver.http.replace("://", "://user:hunter2-hunter2@")
    # With this limit, a proxy that waited for the collector would outlast the wait in `Proxy.stop`.
    with Proxy("--otlp", url, env={"OTEL_EXPORTER_OTLP_TIMEOUT": "300"}) as proxy, proxy.client() as client:
        assert client.get(backend.http).is_success
        wait_for(lambda: proxy.metric("stormproxy_span_drops_total") == 1)
        receiver.answer = Reply([threading.Event()], 0)
        assert client.get(backend.http).is_success
        wait_for(lambda: len(receiver.seen) == 2)
        assert client.get(backend.http).is_success
    assert proxy.process.returncode == 0
    refused, unsent = (event["message"] for event in proxy.events("warning"))
    assert "401" in refused and "OTEL_EXPORTER_OTLP_HEADERS" in refused and "when the proxy stopped" in unsent
    assert "hunter2" not in proxy.output and all(map(json.loads, proxy.output.splitlines()))


def test_spans_wait_in_a_bounded_queue_and_each_lost_one_is_counted(pki, receiver, monkeypatch):
    from opentelemetry.sdk.trace import TracerProvider

    monkeypatch.delenv("OTEL_SDK_DISABLED")
    receiver.answer = Reply([released := threading.Event()], headers=[("content-length", "1")])
    receiver.answer.parts.append(b" ")
    lost, provider = [], TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(Collector(receiver.http, None, pki.ca, lambda count, _: lost.append(count)))
    for number in range(2100):
        provider.get_tracer("test").start_span("call", attributes={"stormproxy.exchange.id": number}).end()
    assert sum(lost) == 2100 - 2048
    released.set()
    wait_for(lambda: len(receiver.seen) >= 4)
    provider.shutdown()
    assert len(spans_at(receiver)) == 2048


@pytest.mark.parametrize(
    ("typed", "url"),
    [
        (" localhost:4318 ", "http://localhost:4318/v1/traces"),
        ("https://host.test/api/public/otel/", "https://host.test/api/public/otel/v1/traces"),
        ("http://host.test/v1/traces/?project=a", "http://host.test/v1/traces?project=a"),
        ("grpc://host.test:4317", None),
        ("http://host.test:port", None),
        ("http://", None),
    ],
)
def test_a_url_is_taken_as_people_type_it(typed, url):
    if url:
        assert traces_url(typed) == url
    else:
        with pytest.raises(UserError, match="Write it as"):
            traces_url(typed)


def test_our_own_port_and_malformed_headers_are_refused(here):
    own = f"127.0.0.1:{free_port()}"
    done = stormproxy(*FREE_PORTS, "--listen", own, "--otlp", own, timeout=30)
    assert (done.returncode, "own port" in done.stderr) == (2, True)
    done = stormproxy(
        *FREE_PORTS, "--otlp", own, env={"OTEL_EXPORTER_OTLP_HEADERS": "Bearer word"}, timeout=30
    )
    assert (done.returncode, "name=value" in done.stderr, "word" in done.stderr) == (2, True, False)


def test_the_sdk_is_not_loaded_unless_it_is_asked_for():
    code = "import sys, stormproxy.cli.serving; sys.exit('opentelemetry' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
