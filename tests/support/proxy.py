"""The real command, as a process."""

import json
import os
import signal
import socket
import ssl
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

import httpx
from prometheus_client.parser import text_string_to_metric_families

STORMPROXY = str(Path(sys.executable).with_name("stormproxy"))
FREE_PORTS = ("--listen", "127.0.0.1:0", "--control", "127.0.0.1:0")


def wait_for(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return result


def stormproxy(*arguments, env=None, **options):
    command = [STORMPROXY, *map(str, arguments)]
    options.setdefault("input", "")
    return subprocess.run(
        command, capture_output=True, text=True, env={**os.environ, **(env or {})}, **options
    )


def read_lines(path):
    return [json.loads(line) for line in Path(path).read_bytes().splitlines()]


class Proxy:
    def __init__(self, *arguments, env=None, program=(STORMPROXY,), **options):
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        command = [*program, *FREE_PORTS, "--log-format", "json", "--drain", "0", *map(str, arguments)]
        self.process = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=self._log,
            stderr=self._log,
            env={**os.environ, **(env or {})},
            **options,
        )
        wait_for(lambda: '"ready"' in self.output or self.process.poll() is not None)
        assert self.process.poll() is None, self.output
        self.ready = self.events("ready")[0]
        self.url, self.env = self.ready["proxy"], self.ready["environment"]
        self.control = httpx.Client(base_url=self.ready["control"], trust_env=False, verify=False, timeout=30)

    @property
    def output(self):
        text = os.pread(self._log.fileno(), 1 << 28, 0).decode(errors="replace")
        return text[: text.rfind("\n") + 1]

    def catch_up(self):
        """Metrics are given only once the exchanges that have ended are in the session and the log."""
        if self.process.poll() is None and hasattr(self, "control") and not self.control.is_closed:
            with suppress(httpx.HTTPError):
                self.control.get("/metrics")

    def events(self, name):
        self.catch_up()
        events = (json.loads(line) for line in self.output.splitlines() if line.startswith("{"))
        return [event for event in events if event["event"] == name]

    def exchanges(self):
        self.catch_up()
        records = read_lines(self.ready["session"])
        return sorted(
            (each for each in records if each["type"] == "exchange"), key=lambda record: record["id"]
        )

    def client(self, offers=None, **options):
        """`offers` is the TLS protocol list, in order of preference."""
        roots = ssl.create_default_context(cafile=Path(self.env["SSL_CERT_FILE"]).with_name("ca.pem"))
        roots.set_alpn_protocols(offers or (["h2", "http/1.1"] if options.get("http2") else ["http/1.1"]))
        roots.set_alpn_protocols = lambda _: None
        return httpx.Client(proxy=self.url, verify=roots, trust_env=False, **{"timeout": 30, **options})

    def raw(self, request):
        """What comes back until the connection closes."""
        answer = b""
        with socket.create_connection(("127.0.0.1", httpx.URL(self.url).port), timeout=30) as connection:
            connection.sendall(request)
            with suppress(ConnectionResetError):
                while data := connection.recv(65536):
                    answer += data
        return answer

    def metric(self, name, **labels):
        families = text_string_to_metric_families(self.control.get("/metrics").text)
        samples = (sample for family in families for sample in family.samples if sample.name == name)
        return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())

    @contextmanager
    def trial(self, *rules, seed=1, tools=None):
        """Applies rules for the block. Afterwards the result holds the exchanges and the faults delivered."""
        profiles = [{"name": "test", "rules": list(rules)}] if rules else []
        order = {"id": "test", "seed": seed, "profiles": profiles, "tools": tools or {}, "lease_seconds": 170}
        begun = self.control.put("/v1/lanes/main/trial", json=order)
        assert begun.is_success, begun.text
        result = SimpleNamespace()
        try:
            yield result
        finally:
            vars(result).update(self.control.delete("/v1/lanes/main/trial").json())
            result.faults = [fault["fault"] for each in result.exchanges for fault in each["faults"]]
            result.errors = [each["proxy_error"] for each in result.exchanges if "proxy_error" in each]

    def stop(self, number=signal.SIGTERM):
        if self.process.poll() is None:
            self.process.send_signal(number)
            self.process.wait(20)
        self.control.close()
        assert "Traceback" not in self.output, self.output
        return self.process.returncode

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()
