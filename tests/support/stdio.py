"""Speaks MCP on stdio line by line, with no client library."""

import json
import os
import subprocess
import sys
from pathlib import Path

SERVER = [sys.executable, "-S", str(Path(__file__).with_name("stdio_server.py"))]


def logged(path="server.log"):
    return Path(path).read_text().split() if Path(path).exists() else []


class Pipe:
    def __init__(self, command, env=None):
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=pipe, env={**os.environ, **(env or {})}
        )

    def send(self, **message):
        self.process.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
        self.process.stdin.flush()

    def call(self, number, tool, order="A-1", **more):
        params = {"name": tool, "arguments": {"order_id": order}, **more}
        self.send(id=number, method="tools/call", params=params)

    def line(self):
        return self.process.stdout.readline()

    def read(self):
        return json.loads(self.line())

    def text_of(self, number, tool, order="A-1"):
        self.call(number, tool, order)
        reply = self.read()
        assert reply["id"] == number
        return reply["result"]["content"][0]["text"]

    def close(self):
        """Returns what was left unread."""
        rest, self.errors = (each.decode() for each in self.process.communicate(timeout=20))
        return rest

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if not self.process.stdout.closed:
            self.close()
