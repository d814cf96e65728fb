"""Locks on files, kept in PostgreSQL: `serve PORT` for HTTP and MCP, `stdio` for MCP alone, `lock ...` for a CLI.

BROKEN=1 makes it forget every lock that it grants.
"""

import argparse
import json
import os
import sys

import psycopg

database = psycopg.connect(os.environ["DATABASE_URL"], autocommit=True)


def holder(path):
    database.execute("DELETE FROM file_locks WHERE expires < now()")
    row = database.execute("SELECT agent_id FROM file_locks WHERE file_path = %s", [path]).fetchone()
    return row and row[0]


def acquire(file_path, agent_id="agent-1", **_):
    if held := holder(file_path):
        return 409, {"success": False, "error": f"locked by {held}"}
    if not os.environ.get("BROKEN"):
        life = "2.9 seconds" if "ttl" in file_path else "1 hour"
        database.execute(
            "INSERT INTO file_locks VALUES (%s, %s, now() + %s::interval)", [file_path, agent_id, life]
        )
    return 200, {"success": True, "lock_id": file_path}


def release(file_path, agent_id="agent-1", **_):
    if (held := holder(file_path)) != agent_id:
        return 403 if held else 404, {"success": False}
    return force_release(file_path)


def force_release(file_path, **_):
    database.execute("DELETE FROM file_locks WHERE file_path = %s", [file_path])
    return 200, {"success": True}


def status(file_path, **_):
    return 200, {"locked": bool(held := holder(file_path)), "agent_id": held}


def active(**_):
    return 200, {"locks": [row[0] for row in database.execute("SELECT file_path FROM file_locks")]}


ACTIONS = {
    "acquire": acquire,
    "release": release,
    "force-release": force_release,
    "status": status,
    "active": active,
    "list": active,
}


def server():
    from mcp.server import MCPServer
    from starlette.responses import JSONResponse

    app = MCPServer("locks", log_level="CRITICAL")

    @app.tool()
    async def acquire_lock(file_path: str, reason: str = "") -> dict[str, object]:
        return acquire(file_path)[1]

    @app.tool()
    async def check_locks(file_paths: list[str]) -> str:
        return json.dumps(status(file_paths[0])[1])

    @app.tool()
    async def release_lock(file_path: str) -> dict[str, object]:
        return release(file_path)[1]

    @app.tool()
    async def force_release_lock(file_path: str) -> dict[str, object]:
        return force_release(file_path)[1]

    @app.custom_route("/locks/{rest:path}", ["GET", "POST"])
    async def locks(request):
        action, _, path = request.path_params["rest"].partition("/")
        code, body = ACTIONS[action](**({"file_path": path} | json.loads(await request.body() or "{}")))
        return JSONResponse(body, code)

    return app


if sys.argv[1] == "serve":
    import uvicorn

    database.execute("DROP TABLE IF EXISTS file_locks")
    database.execute(
        "CREATE TABLE file_locks (file_path text PRIMARY KEY, agent_id text, expires timestamptz)"
    )
    uvicorn.run(
        server().streamable_http_app(),
        port=int(sys.argv[2]),
        log_level="critical",
        timeout_graceful_shutdown=1,
    )
elif sys.argv[1] == "stdio":
    server().run()
else:
    parser = argparse.ArgumentParser()
    parser.add_argument("action")
    parser.add_argument("--json", action="store_true", required=True)
    for flag in ("--file-path", "--agent-id", "--reason"):
        parser.add_argument(flag)
    given = vars(parser.parse_args(sys.argv[2:]))
    code, body = ACTIONS[given["action"]](**given)
    print(json.dumps(body))
    sys.exit(code != 200)
