"""Each limit, under a cap on memory, and what survives a full disk, a failing fault and a kill."""

import gzip
import json
import resource
import signal
import socket
import struct
import sys
import threading
from contextlib import ExitStack
from pathlib import Path

import httpx
import psutil
import pytest

from tests.support import chat
from tests.support.backend import Reply, stream, whole
from tests.support.proxy import Proxy, read_lines, stormproxy, wait_for
from tests.support.raw_http import Http1, Http2, Message, connect_through

pytestmark = pytest.mark.usefixtures("here")
MIB = 1 << 20
CAP = 300 * MIB


@pytest.fixture(scope="module")
def capped(pki):
    with Proxy("--upstream-ca", pki.ca, "--no-record") as proxy:
        process = psutil.Process(proxy.process.pid)
        process.rlimit(resource.RLIMIT_DATA, (process.memory_info().data + CAP,) * 2)
        yield proxy


@pytest.mark.parametrize("opening", ["GET http://127.0.0.1:9/", "CONNECT 127.0.0.1:9"])
@pytest.mark.parametrize("ending", ["", "\r\n\r\n"])
def test_a_large_request_head(capped, opening, ending):
    head = f"{opening} HTTP/1.1\r\nX-Pad: {'a' * 256 * 1024}{ending}"
    assert capped.raw(head.encode()).startswith(b"HTTP/1.1 431")


def test_heads_below_the_limit_pass_and_an_endless_response_head_does_not(capped, backend):
    with capped.client() as client:
        assert client.get(backend.http, headers={"x-pad": "a" * 40_000}).status_code == 200
        backend.answer = whole({}, headers=[("x-pad", "a" * 2 * MIB)])
        with capped.trial() as trial, pytest.raises(httpx.TransportError):
            client.get(backend.http)
    assert "status" not in trial.exchanges[0]["response"]


@pytest.mark.parametrize("server", ["http", "h2"])
def test_a_stalled_download_larger_than_the_cap_streams_through(capped, backend, server):
    backend.answer = stream([b"data: " + b"x" * (MIB - 8) + b"\n\n"] * 320)
    rule = {"fault": "stall", "with": {"duration": "2s"}}
    with (
        capped.trial(rule) as trial,
        capped.client(http2=True) as client,
        client.stream("GET", getattr(backend, server)) as response,
    ):
        assert sum(map(len, response.iter_raw())) == 320 * MIB
    assert (trial.faults, trial.problems) == (["stall"], [])
    assert "only its start" in trial.exchanges[0]["response"]["omitted"]


def test_one_endless_event_passes(capped, backend):
    backend.answer = stream([b"data: ", *[b"x" * MIB] * 70])
    with (
        capped.trial({"fault": "cut", "with": {"after_events": 1}}) as trial,
        capped.client() as client,
        client.stream("GET", backend.http) as response,
    ):
        assert sum(map(len, response.iter_raw())) == 70 * MIB + 6
    assert "not applicable" in trial.exchanges[0]["skipped"][0]["reason"]


def test_a_decompression_bomb_passes_unread(capped, backend):
    bomb = gzip.compress(bytes(20 * MIB)) * 50
    backend.answer = whole(bomb, headers=[("content-encoding", "gzip")])
    with capped.trial({"fault": "invalid_json"}) as trial, capped.client() as client:
        with client.stream(
            "POST", backend.http, content=bomb, headers={"content-encoding": "gzip"}
        ) as response:
            assert b"".join(response.iter_raw()) == backend.seen[0].body == bomb
    (exchange,) = trial.exchanges
    assert all(
        "expands beyond" in text
        for text in (exchange["request"]["omitted"], exchange["skipped"][0]["reason"])
    )


@pytest.mark.parametrize("depth", [600, 200_000])
def test_deep_json_passes_unread(capped, backend, depth):
    deep = b'{"a":' * depth + b"1" + b"}" * depth
    backend.answer = whole(deep)
    with capped.trial({"fault": "schema_drift"}) as trial, capped.client() as client:
        assert client.post(backend.http, content=deep).content == deep
    assert (trial.errors, trial.problems, trial.faults) == ([], [], [])


def test_yaml_limits():
    laughs = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1}, ' * 9}]\n" for n in range(1, 12))
    files = {
        "laughs.yaml": (laughs, "aliases expand"),
        "loop.yaml": ("rules: &me [*me]", "nested too deeply"),
        "deep.yaml": ("rules: " + "[" * 5000, "nested too deeply"),
        "tag.yaml": ("rules: !!bool maybe", "does not fit"),
        "large.yaml": ("#" * (MIB + 1), "larger than 1 MiB"),
    }
    for name, (text, _) in files.items():
        Path(name).write_text(text)
    done = stormproxy(
        "validate", *files, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (CAP, CAP))
    )
    problems = zip(done.stderr.splitlines(), files.items(), strict=True)
    assert [name in line and words in line for line, (name, (_, words)) in problems] == [True] * 5


def test_sessions_rotate_within_the_budget(backend):
    folder = Path("state/sessions")
    folder.mkdir(parents=True)
    for name in ("20200101-000000.jsonl", "20200101-000000-keep.jsonl"):
        (folder / name).write_text("x" * 50_000)
    backend.answer = whole({"text": "word " * 800})
    with (
        Proxy("--state-dir", "state") as neighbour,
        Proxy("--state-dir", "state", "--disk-budget", "100kB") as proxy,
    ):
        with proxy.client() as client:
            for number in range(60):
                client.get(f"{backend.http}/{number}")
    files = set(folder.absolute().glob("*[0-9].jsonl")) - {Path(neighbour.ready["session"])}
    assert 80_000 < sum(path.stat().st_size for path in files) <= 100_000
    kept = sorted(line["id"] for path in files for line in read_lines(path)[1:])
    assert kept == list(range(kept[0], 61))
    assert stormproxy("validate", *files, neighbour.ready["session"]).returncode == 0
    assert (folder / "20200101-000000-keep.jsonl").exists()


def test_a_full_disk_loses_records_and_no_traffic(backend):
    with Proxy() as proxy, proxy.client() as client:
        (recorder,) = psutil.Process(proxy.process.pid).children()
        recorder.rlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))
        with proxy.trial() as trial:
            for size in (10, 30_000, 10):
                backend.answer = whole(b"x" * size)
                assert len(client.get(backend.http).content) == size
        assert proxy.metric("stormproxy_recording_drops_total") == 1
    assert "cannot write to" in trial.problems[0] and "cannot write to" in proxy.output
    assert [each["id"] for each in proxy.exchanges()] == [1, 3]


def test_a_fault_that_crashes_at_any_step_leaves_the_reply_whole(here, backend):
    Path("buggy.py").write_text(
        "from stormproxy.extend import Fault\n"
        "class Buggy(Fault):\n"
        "    'Crashes.'\n"
        "    name = 'buggy'\n"
        "    steps: int = 0\n"
        "    async def apply(self, shot, backend):\n"
        "        for _ in range(self.steps): yield await anext(backend)\n"
        "        await anext(backend), 1 / 0\n"
    )
    Path("buggy-1.dist-info").mkdir()
    Path("buggy-1.dist-info/METADATA").write_text("Name: buggy\nVersion: 1\n")
    Path("buggy-1.dist-info/entry_points.txt").write_text("[stormproxy.faults]\nbuggy = buggy:Buggy\n")
    backend.answer = stream([part for event in chat.events() for part in (event, 0.002)])
    with Proxy("--no-record", env={"PYTHONPATH": str(here)}) as proxy, proxy.client() as client:
        for steps in range(3):
            with proxy.trial({"fault": "buggy", "with": {"steps": steps}}) as trial:
                assert client.get(backend.http).content == b"".join(chat.events())
            assert "ZeroDivisionError" in trial.errors[0]
        assert proxy.metric("stormproxy_errors_total") == 3


def test_a_kill_loses_nothing_that_had_ended(backend):
    backend.answer = Reply([b"ok"], 200, [("content-length", "2")])
    with Proxy() as proxy, proxy.client() as client:
        for _ in range(20):
            client.get(backend.http)
        wait_for(lambda: len(proxy.exchanges()) == 20, seconds=10)
        proxy.stop(signal.SIGKILL)
    with Path(proxy.ready["session"]).open("a") as file:
        file.write(json.dumps(proxy.exchanges()[0])[:100])
    done = stormproxy("validate", proxy.ready["session"])
    assert "20 exchanges" in done.stdout and "unfinished" in done.stdout


def test_a_client_that_resets_while_it_is_made_to_wait_is_let_go():
    # The shared proxy may have other tests' streams open.
    with (
        Proxy() as proxy,
        socket.create_server(("127.0.0.1", 0)) as deaf,
        socket.create_connection(("127.0.0.1", httpx.URL(proxy.url).port)) as client,
    ):
        client.sendall(
            b"PUT http://127.0.0.1:%d/ HTTP/1.1\r\nContent-Length: %d\r\n\r\n"
            % (deaf.getsockname()[1], 900 * MIB)
        )
        client.settimeout(0.5)

        def is_made_to_wait():
            # A busy proxy may also be slow to read before the exchange has begun.
            with pytest.raises(TimeoutError):
                for _ in range(300):
                    client.sendall(bytes(MIB))
            return proxy.metric("stormproxy_open_exchanges") == 1

        wait_for(is_made_to_wait)
        client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        client.close()
        wait_for(lambda: proxy.metric("stormproxy_open_exchanges") == 0)


def open_files(soft, hard):
    return lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


def test_the_limit_on_open_files_is_raised_for_the_proxy_and_not_for_its_command():
    code = "import psutil, resource as r; me = psutil.Process(); import time; time.sleep(0.5)\n"
    code += "print(me.rlimit(r.RLIMIT_NOFILE), me.parent().rlimit(r.RLIMIT_NOFILE))"
    done = stormproxy("--no-record", "--", sys.executable, "-c", code, preexec_fn=open_files(100, 900))
    assert done.stdout == "(100, 900) (900, 900)\n"


def test_at_the_limit_on_open_files_every_client_is_served_or_told_why_not(pki, backend):
    may_answer = threading.Event()
    backend.answer = Reply([may_answer, b"ok"], 200, [("content-length", "2")])
    with Proxy("--upstream-ca", pki.ca, preexec_fn=open_files(128, 128)) as proxy, ExitStack() as stack:
        tunnelled = Http2(stack.enter_context(connect_through(proxy, backend.https, ["h2"])), is_client=True)
        with proxy.trial() as trial:
            clients = [Http1(stack.enter_context(connect_through(proxy, backend.http))) for _ in range(200)]
            for client in clients:
                client.peer.sendall(f"GET {backend.http}/ HTTP/1.1\r\nHost: a\r\n\r\n".encode())
            tunnelled.request(Message(("GET", "/")), backend.https)
            wait_for(
                lambda: len(backend.seen) + proxy.metric("stormproxy_refused_connections_total") >= 201, 15
            )
            may_answer.set()
            responses = [client.read("GET") for client in clients] + [tunnelled.read()[1]]
        refused = [each for each in responses if each.body != b"ok"]
        assert {(each.start, b"limit on open files" in each.body) for each in refused} == {(503, True)}
        assert 0 < len(backend.seen) == 201 - len(refused)
        assert proxy.metric("stormproxy_refused_connections_total") == len(refused)
        assert "open files" in trial.problems[0] and "open files" in proxy.events("warning")[0]["message"]

        stack.close()
        wait_for(lambda: proxy.metric("process_open_fds") < 60)
        with proxy.client() as client:
            assert client.get(backend.http).text == "ok"
