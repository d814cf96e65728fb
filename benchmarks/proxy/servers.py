"""nginx, stormproxy and mitmdump, each on a free loopback port."""

import json
import shutil
import signal
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import psutil

from stormproxy.network.addresses import free_port
from stormproxy.network.certificates import create_authority, issue

BIN = Path(sys.executable).parent
COMPLETION = {
    "id": "chatcmpl-1",
    "object": "chat.completion",
    "model": "bench",
    "choices": [
        {
            "index": 0,
            "message": {"role": "assistant", "content": "It arrives on Tuesday. " * 10},
            "finish_reason": "stop",
        }
    ],
    "usage": {"prompt_tokens": 500, "completion_tokens": 50, "total_tokens": 550},
}
# These are weighed for each request, and never fire.
IDLE_RULES = [
    {"fault": "overloaded", "match": {"backend": "llm"}, "when": {"after": "100h"}},
    {"fault": "tool_error", "match": {"backend": "tool", "host": "*.example.com"}},
]
NGINX = """
daemon off; master_process off; pid nginx.pid; error_log stderr crit;
events {{ worker_connections 4096; }}
http {{
    access_log off; keepalive_requests 100000000; client_max_body_size 0; default_type application/json;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
    server {{
        listen 127.0.0.1:{http}; listen 127.0.0.1:{https} ssl;
        ssl_certificate server.pem; ssl_certificate_key server.pem;
        return 200 '{body}';
    }}
}}
"""


@dataclass
class Server:
    port: int
    process: psutil.Process
    seconds_to_start: float
    control: int = 0

    @property
    def megabytes(self):
        """With the recorder's process. The pages that the two share are counted once."""
        own = (child.memory_full_info().uss for child in self.process.children())
        return (self.process.memory_info().rss + sum(own)) / 1e6

    def wait_for_recorder(self):
        """Returns the seconds that it took. The status is held back for up to a second while the recorder is behind."""
        began = time.monotonic()
        while True:
            asked = time.monotonic()
            urllib.request.urlopen(f"http://127.0.0.1:{self.control}/v1/status").close()
            if time.monotonic() - asked < 0.9:
                return time.monotonic() - began

    def assert_all_recorded(self):
        with urllib.request.urlopen(f"http://127.0.0.1:{self.control}/metrics") as page:
            assert b"stormproxy_recording_drops_total 0.0" in page.read()

    @property
    def peak_megabytes(self):
        """The proxy's peak, and what the recorder's peak added to the pages that the two share."""
        shared = (child.memory_info().rss - child.memory_full_info().uss for child in self.process.children())
        peaks = (
            int(Path(f"/proc/{each.pid}/status").read_text().split("VmHWM:")[1].split()[0]) * 1024
            for each in (self.process, *self.process.children())
        )
        return (sum(peaks) - sum(shared)) / 1e6


@contextmanager
def running(command, port, folder, control=0):
    began = time.monotonic()
    with (folder / "log").open("w") as log:
        process = subprocess.Popen(
            list(map(str, command)), cwd=folder, stdin=subprocess.DEVNULL, stdout=log, stderr=log
        )
    try:
        while not is_listening(control or port):
            if process.poll() is not None:
                sys.exit(f"{command[0]} did not start: {(folder / 'log').read_text()}")
            time.sleep(0.002)
        yield Server(port, psutil.Process(process.pid), time.monotonic() - began, control)
    finally:
        process.send_signal(signal.SIGINT)
        process.wait()


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def nginx(folder):
    """Gives its HTTP and HTTPS ports."""
    program = shutil.which("nginx") or shutil.which("/usr/sbin/nginx")
    if not (program and shutil.which("wrk")):
        sys.exit("The benchmarks need wrk and nginx: apt-get install wrk nginx-light")
    authority, http, https = create_authority("benchmark"), free_port(), free_port()
    (folder / "ca.pem").write_bytes(authority.certificate_pem)
    (folder / "server.pem").write_bytes(issue(authority, "127.0.0.1").private_pem)
    (folder / "nginx.conf").write_text(NGINX.format(http=http, https=https, body=json.dumps(COMPLETION)))
    with running([program, "-p", folder, "-c", folder / "nginx.conf", "-e", "stderr"], http, folder):
        yield http, https


def stormproxy(folder, *more, rules=IDLE_RULES):
    """With recording, metrics and its log all on."""
    port, control = free_port(), free_port()
    (folder / "profile.json").write_text(json.dumps({"rules": rules}))
    flags = ["--listen", port, "--control", control, "--state-dir", "state", "--upstream-ca", "ca.pem"]
    return running([BIN / "stormproxy", "--profile", "profile.json", *flags, *more], port, folder, control)


def mitmdump(folder):
    """Quiet, and saving nothing."""
    port = free_port()
    options = ("confdir=mitm", "stream_large_bodies=1", "ssl_verify_upstream_trusted_ca=ca.pem")
    flags = [word for option in options for word in ("--set", option)]
    return running([BIN / "mitmdump", "-q", "--listen-host", "127.0.0.1", "-p", port, *flags], port, folder)
