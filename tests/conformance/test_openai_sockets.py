"""The OpenAI SDK's Realtime and Responses WebSocket clients, unmodified."""

import base64
import json
import threading
from pathlib import Path

import pytest
from websockets.exceptions import ConnectionClosedError, InvalidStatus

from tests.support.proxy import Proxy, stormproxy, wait_for
from tests.support.socket_agents import PROMPT, client_for, realtime, responses, said
from tests.support.sockets import ANSWER, APOLOGY, ARGUMENTS, SocketBackend

both = pytest.mark.parametrize("agent", [realtime, responses])
KEY = "sk-proj-Zq8vN2kT7xW4bL9mC3pR6yH1dF5gJ0sA"


@pytest.fixture
def server():
    with SocketBackend() as running:
        yield running


@pytest.fixture
def client(server, proxied):
    return client_for(server.http)


def refund(arguments):
    return json.dumps({"refunded": arguments["order_id"]})


def turns(exchanges):
    return [each for each in exchanges if each["request"]["method"] == "response.create"]


def once(fault, call=1, **parameters):
    return {"fault": fault, "with": parameters, "when": {"calls": [call]}}


@both
@pytest.mark.parametrize("secure", [False, True])
def test_each_turn_is_a_model_call(agent, secure, proxied, pki):
    with SocketBackend(pki.server if secure else None) as server, proxied.trial() as trial:
        assert said(agent(client_for(server.http), tool=refund)) == ANSWER
    first, second = turns(trial.exchanges)
    assert [each.get("handshake") for each in trial.exchanges] == [True, None, None]
    assert {each["backend"] for each in trial.exchanges} == {"llm"}
    (call,) = first["response"]["reply"]["tool_calls"]
    assert (call["name"], call["arguments"]) == ("refund", ARGUMENTS)
    assert [(each["name"], each["text"]) for each in second["tool_results"]] == [
        ("refund", '{"refunded": "A-1001"}')
    ]
    assert second["response"]["reply"] == {
        "text": ANSWER, "tool_calls": [], "finish": "stop", "input_tokens": 9, "output_tokens": 12,
    }  # fmt: skip
    assert PROMPT in second["request"]["body"]


def test_realtime_reports_a_rate_limit_as_a_failed_response(client, server, proxied):
    with proxied.trial(once("rate_limit")) as trial:
        done = realtime(client)[-1]
    assert (done.type, done.response.status) == ("response.done", "failed")
    assert done.response.status_details.error.code == "rate_limit_exceeded"
    assert trial.faults == ["rate_limit"] and not server.events("response.create")


def test_realtime_rejects_a_request_with_an_error_event_and_stays_open(client, proxied):
    with proxied.trial(once("context_overflow")), client.realtime.connect(model="m") as connection:
        connection.response.create(event_id="mine")
        error = next(event for event in connection if event.type == "error").error
        connection.response.create()
        done = next(event for event in connection if event.type == "response.done")
    assert (error.code, error.event_id, done.response.status) == (
        "context_length_exceeded",
        "mine",
        "completed",
    )


def test_responses_reports_an_error_with_its_status(client, proxied):
    with proxied.trial(once("overloaded")):
        (event,) = responses(client)
    assert (event.type, event.status, event.error.code) == ("error", 503, "server_is_overloaded")


@both
def test_a_rule_that_names_the_handshake_refuses_it(agent, client, server, proxied):
    rule = {"fault": "auth_error", "match": {"backend": "llm", "method": "GET"}}
    with proxied.trial(rule), pytest.raises(InvalidStatus) as raised:
        agent(client)
    assert raised.value.response.status_code == 401
    assert json.loads(raised.value.response.body)["error"]["code"] == "invalid_api_key"
    assert server.requests == []


@both
@pytest.mark.parametrize(
    ("rule", "code"),
    [
        (once("cut", close_code=1011), 1011),
        (once("cut"), None),
        (once("reset"), None),
        (once("drop_response"), None),
        (once("unreachable"), None),
    ],
)
def test_a_broken_socket_raises(agent, rule, code, client, proxied):
    with proxied.trial(rule) as trial, pytest.raises(ConnectionClosedError) as raised:
        agent(client)
    assert (raised.value.rcvd and raised.value.rcvd.code) == code
    assert trial.faults == [rule["fault"]]


@both
def test_an_early_end_is_a_normal_closure_in_mid_answer(agent, client, proxied):
    with proxied.trial(once("early_end", after_events=4)):
        assert said(agent(client)) == "I have "


@both
@pytest.mark.parametrize(
    ("rule", "text"),
    [
        (once("max_tokens", tokens=2), ANSWER[:8]),
        (once("refusal", message="No."), "No."),
        (once("stall", duration="20ms", keepalive="10ms"), ANSWER),
        (once("odd_framing"), ANSWER),
    ],
)
def test_faults_for_streams_apply_to_a_turn(agent, rule, text, client, proxied):
    with proxied.trial(rule) as trial:
        assert said(agent(client)) == text
    assert (trial.faults, trial.errors) == ([rule["fault"]], [])


@both
def test_the_backend_is_told_of_a_tool_call_that_a_fault_made_up(agent, client, proxied):
    made = []
    with proxied.trial(once("duplicate_tool_call")):
        assert said(agent(client, tool=lambda arguments: made.append(arguments) or "done")) == ANSWER
    assert len(made) == 2


@both
def test_a_local_tools_result_is_edited_on_its_way_to_the_model(agent, client, proxied):
    with proxied.trial({"fault": "tool_error", "match": {"tool": "refund"}}) as trial:
        assert said(agent(client, tool=refund)) == APOLOGY
    assert trial.faults == ["tool_error"]


def test_a_retry_waits_for_the_turn_that_the_backend_is_still_working_on(client, server, proxied):
    def play(connection):
        for number in (1, 2):
            connection.recv()
            connection.send(json.dumps({"type": "response.created", "response": {"id": f"r{number}"}}))
            if number == 1:
                assert sent_again.wait(20)
                with pytest.raises(TimeoutError):
                    connection.recv(0.1)
            connection.send(
                json.dumps({"type": "response.done", "response": {"id": f"r{number}", "status": "completed"}})
            )
        connection.recv()

    server.play, sent_again = play, threading.Event()
    rule = once("stream_error", after_events=1, shape="failed")
    with proxied.trial(rule), client.realtime.connect(model="m") as connection:
        ends = []
        for _ in range(2):
            connection.response.create()
            if ends:
                sent_again.set()
            ends.append(next(event.response for event in connection if event.type == "response.done"))
    assert [(each.id, each.status) for each in ends] == [("r1", "failed"), ("r2", "completed")]


@pytest.mark.parametrize("rules", [[], [once("slow_stream", delay="10ms")]])
def test_the_backends_own_close_comes_after_the_part_of_the_turn_that_it_sent(client, server, proxied, rules):
    def play(connection):
        connection.recv()
        connection.send(json.dumps({"type": "response.created", "response": {"id": "r"}}))
        connection.close(1001, "session expired")

    server.play = play
    with proxied.trial(*rules) as trial, client.realtime.connect(model="m") as connection:
        connection.response.create()
        assert [event.type for event in connection] == ["response.created"]
    assert trial.exchanges[1]["response"]["reply"]["error"] == "closed with 1001 session expired"


def test_a_socket_from_before_the_trial_meets_its_rules(client, proxied):
    with client.responses.connect() as connection, proxied.trial(once("server_error")) as trial:
        connection.response.create(model="m", input=[])
        assert connection.recv().status == 500
    assert trial.faults == ["server_error"]


def speak(client, pieces):
    """The stand-in takes base64's padding for the end of speech, and answers unasked."""
    audio, events = base64.b64encode(bytes(60_001)).decode(), []
    with client.realtime.connect(model="gpt-realtime") as connection:
        size = len(audio) // pieces // 4 * 4
        for start in range(0, len(audio), size):
            connection.input_audio_buffer.append(audio=audio[start : start + size])
        for event in connection:
            events.append(event)
            if event.type == "response.done":
                break
    return events


def test_a_turn_that_the_backend_begins_meets_the_rules(client, proxied):
    with proxied.trial(once("server_error")) as trial:
        events = speak(client, 3)
    assert (said(events), events[-1].response.status, trial.faults) == ("", "failed", ["server_error"])


def test_a_session_through_a_reverse_listener_replays_with_no_backend(here, pki, monkeypatch):
    def converse(url, key, pieces):
        client = client_for(url, key)
        runs = [realtime(client, tool=refund), responses(client, tool=refund), speak(client, pieces)]
        with pytest.raises(ConnectionClosedError, match="4000"):
            realtime(client, "Again.")
        kept = ("response.", "input_audio_buffer.")
        return [[each.to_dict() for each in events if each.type.startswith(kept)] for events in runs]

    Path("rules.yaml").write_text(json.dumps({"name": "x", "rules": [once("cut", 6, close_code=4000)]}))
    with SocketBackend(pki.server) as server:
        server.text = f"Your key is {KEY} now."
        options = ("--reverse", f"127.0.0.1:0={server.http}", "--upstream-ca", pki.ca)
        with Proxy(*options, "--record", "s.jsonl", "--profile", "rules.yaml") as recording:
            live = converse(next(iter(recording.ready["reverse"])), KEY, 4)
            wait_for(lambda: len(recording.exchanges()) == 10)
            assert recording.metric("stormproxy_tool_calls_total", dialect="openai_realtime") == 1
            assert recording.metric("stormproxy_tokens_total", direction="output") == 60
            assert recording.metric("stormproxy_faults_total", fault="cut", backend="llm") == 1
    text = Path("s.jsonl").read_text()
    assert KEY[8:] not in text and "A" * 100 not in text
    with Proxy(*options, "--replay", "s.jsonl", "--no-record") as replaying:
        url = next(iter(replaying.ready["reverse"]))
        monkeypatch.setenv("SSL_CERT_FILE", str(Path(replaying.env["SSL_CERT_FILE"]).with_name("ca.pem")))
        again = converse(url.replace("http", "https"), "dummy", 7)
    assert [[each["type"] for each in events] for events in again] == [
        [each["type"] for each in events] for events in live
    ]
    assert again[0][:6] == live[0][:6]
    assert again[2][-1]["response"]["output"][0]["content"][0]["transcript"].startswith(
        "Your key is [REDACTED"
    )
    shown = stormproxy("show", "s.jsonl").stdout
    assert f"calls: refund({ARGUMENTS})" in shown and "error: closed with 4000" in shown
