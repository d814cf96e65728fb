"""Traffic goes on, and no verdict is trusted, whatever becomes of the process that records it."""

import os
import signal
import threading
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil
import pytest

from tests.support.backend import whole
from tests.support.proxy import Proxy, read_lines, stormproxy, wait_for

TOKEN = "q7Zp1Lw9Xc4Vb8Nm2Ka5"


def recorder_of(proxy):
    (child,) = wait_for(
        lambda: [each for each in psutil.Process(proxy.process.pid).children() if each.status() != "zombie"]
    )
    return child


@contextmanager
def frozen_recorder(proxy):
    (child := recorder_of(proxy)).suspend()
    wait_for(lambda: child.status() == "stopped")
    try:
        yield child
    finally:
        with suppress(psutil.NoSuchProcess):
            child.resume()


def paths_in(session):
    return [
        each["request"]["url"].rpartition("/")[2] for each in read_lines(session)[1:] if "request" in each
    ]


@pytest.fixture
def recording(here, backend):
    backend.answer = lambda seen: whole({"access_token": TOKEN} if "login" in seen.target else {"ok": True})
    with Proxy("--record", "s.jsonl") as proxy, proxy.client(base_url=backend.http) as client:
        yield proxy, client


def test_traffic_and_probes_go_on_while_the_recorder_is_stuck_and_it_then_catches_up(recording):
    proxy, client = recording
    with frozen_recorder(proxy):
        assert [client.get(f"/{number}").status_code for number in range(20)] == [200] * 20
        assert proxy.control.get("/readyz").status_code == 200
        assert paths_in("s.jsonl") == []
    assert proxy.stop() == 0
    assert paths_in("s.jsonl") == [str(number) for number in range(20)]


def test_a_trial_ends_only_once_its_history_is_complete(recording):
    proxy, client = recording
    with ExitStack() as frozen, proxy.trial() as trial:
        frozen.enter_context(frozen_recorder(proxy))
        client.get("/one")
        threading.Timer(0.3, recorder_of(proxy).resume).start()
    assert (len(trial.exchanges), trial.problems) == (1, [])


def test_a_backlog_is_bounded_and_counted_and_spoils_the_trial(recording):
    proxy, client = recording
    with frozen_recorder(proxy) as recorder:
        with proxy.trial() as trial:
            assert [client.put("/big", content=bytes(20 << 20)).status_code for _ in range(9)] == [200] * 9
        assert "the recorder fell behind" in trial.problems[0]
        assert proxy.metric("stormproxy_recording_drops_total") == 2
        assert proxy.metric("stormproxy_exchanges_total", result="ok") == 2
        recorder.kill()


def test_a_recorder_that_dies_spoils_the_trial_and_its_successor_knows_every_secret(recording):
    proxy, client = recording
    client.get("/early", headers={"authorization": "Bearer Xk29Lq84Zt61Wm07Rp35"})
    proxy.catch_up()
    with proxy.trial() as trial, frozen_recorder(proxy) as recorder:
        client.get("/login")
        wait_for(lambda: proxy.control.get("/v1/status").json()["open"] == 0)
        recorder.kill()
    assert "the recorder's process died" in trial.problems[0]
    session = wait_for(lambda: proxy.events("session"))[0]["session"]
    recorder_of(proxy)
    client.post("/echo", content=f"I was told {TOKEN} and Xk29Lq84Zt61Wm07Rp35")
    counts = [proxy.metric(f"stormproxy_{name}_total") for name in ("recording_drops", "recorder_restarts")]
    assert (counts, proxy.stop()) == ([1, 1], 0)
    assert (paths_in("s.jsonl"), paths_in(session)) == (["early"], ["echo"])
    assert TOKEN not in (text := Path(session).read_text()) and "Xk29" not in text
    assert proxy.events("summary")[0]["exchanges"] == 3


def test_an_audit_cannot_pass_a_session_from_which_an_exchange_is_missing(recording, here):
    proxy, client = recording
    with frozen_recorder(proxy) as recorder:
        client.post("/refunds")
        wait_for(lambda: proxy.control.get("/v1/status").json()["open"] == 0)
        recorder.kill()
    session = wait_for(lambda: proxy.events("session"))[0]["session"]
    (loss,) = wait_for(lambda: [each for each in read_lines(session) if each["type"] == "loss"])
    assert (loss["count"], len(loss["times"])) == (1, 1)
    audit = stormproxy("audit", here)
    assert (audit.returncode, "could not record 1 exchange" in audit.stdout) == (3, True)


def test_a_killed_proxy_leaves_its_recorder_to_write_the_backlog_and_end(recording):
    proxy, client = recording
    with frozen_recorder(proxy) as recorder:
        for name in "abc":
            client.get(f"/{name}")
        wait_for(lambda: proxy.control.get("/v1/status").json()["open"] == 0)
        proxy.stop(signal.SIGKILL)
    wait_for(lambda: not recorder.is_running() or recorder.status() == "zombie")
    assert paths_in("s.jsonl") == ["a", "b", "c"]


def test_ctrl_c_in_a_terminal_does_not_end_the_recorder_first(here, backend):
    with Proxy("--record", "s.jsonl", start_new_session=True) as proxy, proxy.client() as client:
        client.get(f"{backend.http}/warm")
        proxy.catch_up()
        with frozen_recorder(proxy):
            client.get(f"{backend.http}/last")
            os.killpg(proxy.process.pid, signal.SIGINT)
        proxy.process.wait(20)
    assert paths_in("s.jsonl") == ["warm", "last"]


def test_a_result_is_known_by_its_tool_although_the_recorder_has_not_read_the_call(proxy, backend):
    call = {"type": "function_call", "call_id": "call_7", "name": "get_order", "arguments": "{}"}
    reply = {"id": "resp_1", "object": "response", "status": "completed"}
    # The provider has used this id before, for another tool.
    backend.answer = whole(reply | {"output": [call | {"name": "get_weather"}]})
    with proxy.trial(), proxy.client(base_url=backend.http) as client:
        client.post("/v1/responses", json={"model": "m", "input": "Is it raining?"})
    backend.answer = whole(reply | {"output": [call]})
    result = {"type": "function_call_output", "call_id": "call_7", "output": "shipped"}
    rule = {"fault": "tool_error", "match": {"tool": "get_order"}}
    with proxy.trial(rule) as trial, frozen_recorder(proxy), proxy.client(base_url=backend.http) as client:
        client.post("/v1/responses", json={"model": "m", "input": "Where is it?"})
        client.post("/v1/responses", json={"model": "m", "previous_response_id": "resp_1", "input": [result]})
    assert trial.faults == ["tool_error"]


def test_a_game_day_counts_failures_although_the_recorder_is_stuck(recording, backend):
    proxy, client = recording
    backend.answer = whole({}, 503)
    timetable = {"seed": 1, "stages": [{"seconds": 60}], "windows": [30]}
    assert proxy.control.put("/v1/gamedays/g", json=timetable).is_success
    with frozen_recorder(proxy):
        for _ in range(3):
            client.get("/down")
        wait_for(lambda: proxy.control.post("/v1/gamedays/g/lease").json()["windows"] == [[3, 3]])
    assert proxy.metric("stormproxy_exchanges_total", result="server_error") == 3
