"""Writes a suite with a small agent, and runs it."""

import json
import sys
import textwrap
from pathlib import Path

import yaml

from tests.support.proxy import stormproxy

# The standard library alone, so that each run of an agent starts quickly.
PRELUDE = """\
import json, os, ssl, sys, time, urllib.error, urllib.request

# urllib parses every root certificate even for plain HTTP, which doubles the time of a run.
if not os.environ.get("BACKEND", "").startswith("https:"):
    ssl._create_default_https_context = lambda: ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)

def call(path, body=None, headers={}, timeout=20):
    data = None if body is None else json.dumps(body).encode()
    request = urllib.request.Request(os.environ["BACKEND"] + path, data, headers)
    return urllib.request.urlopen(request, timeout=timeout).read().decode()

"""
SERVER = """
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.dumps(handle(json.loads(self.rfile.read(int(self.headers["content-length"])) or "0"))).encode()
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(body)

ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
"""


def command_agent(backend, code, **settings):
    Path("agent.py").write_text(f"{PRELUDE}prompt = sys.stdin.read()\n{textwrap.dedent(code)}")
    command = [sys.executable, "-S", "agent.py"]
    return {"type": "command", "command": command, "env": {"BACKEND": backend.http}, **settings}


def http_agent(backend, code, **settings):
    """`code` defines handle(request)."""
    Path("server.py").write_text(PRELUDE + textwrap.dedent(code) + SERVER)
    start = [sys.executable, "-S", "server.py", "{port}"]
    return {
        "start": start,
        "endpoint": "http://127.0.0.1:{port}/",
        "env": {"BACKEND": backend.http},
        **settings,
    }


def profile(name, *rules):
    return {"name": name, "rules": list(rules)}


def write_suite(agent, **suite):
    defaults = {"golden_prompts": ["Where is my order A-1001?"], "mutations": {"count": 0}}
    Path("stormproxy.yaml").write_text(yaml.safe_dump({"agent": agent, **defaults, **suite}))


def run_suite(agent, *arguments, env=None, **suite):
    write_suite(agent, **suite)
    return run(*arguments, env=env)


def run(*arguments, command="run", env=None):
    Path("results.json").unlink(missing_ok=True)
    done = stormproxy(command, "--json", "results.json", *arguments, env=env)
    assert "Traceback" not in done.stderr, done.stderr
    if done.returncode == 2:
        print(done.stderr)
    else:
        done.results = json.loads(Path("results.json").read_text())
        done.trials = {trial["id"]: trial for trial in done.results["trials"]}
        done.outcomes = {name: trial["outcome"] for name, trial in done.trials.items()}
    return done
