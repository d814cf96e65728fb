"""An MCP server on stdio that needs only the standard library, so that it starts quickly.

Usage: stdio_server.py LOG [URL]. It adds a line to LOG for each thing that it does. With a URL, its tools call that.
"""

import json
import os
import sys
import threading

LOG, BACKEND = [*sys.argv[1:], None][:2]
ARGUMENTS = {"type": "object", "properties": {"order_id": {"type": "string"}}}
TOOLS = [
    {"name": "get_order", "inputSchema": ARGUMENTS, "annotations": {"readOnlyHint": True}},
    *({"name": name, "inputSchema": ARGUMENTS} for name in ("refund", "wait", "crash")),
]
writing, released = threading.Lock(), threading.Event()


def log(line):
    with open(LOG, "a") as file:  # noqa: PTH123
        file.write(line + "\n")


def send(**message):
    with writing:
        print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def run_tool(name, arguments, params):
    log(name)
    if name == "crash":
        os._exit(7)
    if name == "wait":
        token = params.get("_meta", {}).get("progressToken")
        send(method="notifications/progress", params={"progressToken": token, "progress": 1})
        released.wait(30)
    elif BACKEND:
        import urllib.request

        body = json.dumps(arguments).encode() if name == "refund" else None
        urllib.request.urlopen(f"{BACKEND}/{'refunds' if body else 'orders'}", body).read()
    released.set()
    order = arguments.get("order_id")
    return f"Refunded {order}" if name == "refund" else f"Order {order} has shipped"


def answer(message):
    method, params = message["method"], message.get("params") or {}
    if method == "initialize":
        log("initialize")
        server = {"name": "shop", "version": "1"}
        result = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": server}
    elif method == "tools/list":
        result = {"tools": TOOLS}
    elif method == "tools/call":
        try:
            text, failed = run_tool(params["name"], params.get("arguments", {}), params), False
        except OSError as error:
            text, failed = str(error), True
        result = {"content": [{"type": "text", "text": text}], "isError": failed}
    else:
        return send(id=message["id"], error={"code": -32601, "message": "Method not found"})
    return send(id=message["id"], result=result)


log("started")
for line in sys.stdin:
    message = json.loads(line)
    if "id" in message:
        threading.Thread(target=answer, args=(message,)).start()
    elif message["method"] == "notifications/cancelled":
        log("cancelled")
        released.set()
