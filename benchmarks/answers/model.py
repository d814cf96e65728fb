"""A stand-in for an OpenAI-style model, which repeats what a real model once said."""

import json
import threading
from collections import Counter
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@contextmanager
def serve(conversations):
    """Yields its base URL. For each prompt, `conversations` lists the conversations to hold, in order.

    A conversation is a list of the model's messages.
    """
    begun = Counter()

    def next_message(messages):
        prompt = next(each["content"] for each in messages if each["role"] == "user")
        step = sum(each["role"] == "assistant" for each in messages)
        begun[prompt] += step == 0
        return conversations[prompt][begun[prompt] - 1][step]

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["content-length"])))
            message = next_message(request["messages"])
            finish = "tool_calls" if message.get("tool_calls") else "stop"
            choice = {"index": 0, "message": message, "finish_reason": finish}
            reply = {"object": "chat.completion", "model": request["model"], "choices": [choice]}
            body = json.dumps(reply).encode()
            self.send_response(200)
            self.send_header("content-type", "application/json")
            self.send_header("content-length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            server.shutdown()
