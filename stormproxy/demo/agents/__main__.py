"""Serves one of the agents: `python -m stormproxy.demo.agents NAME PORT`."""

import asyncio
import importlib
import sys

from aiohttp import web


def main(name: str, port: str) -> None:
    agent = importlib.import_module(f"{__package__}.{name}")
    # The SDK loads this on first use, which would otherwise be timed as part of the first answer.
    _ = agent.model.chat.completions

    async def invoke(request: web.Request) -> web.Response:
        prompt = (await request.json())["input"]
        return web.json_response({"output": await asyncio.to_thread(agent.answer, prompt)})

    app = web.Application()
    app.add_routes([web.post("/invoke", invoke)])
    web.run_app(app, host="127.0.0.1", port=int(port), print=None, shutdown_timeout=0.1)


if __name__ == "__main__":
    main(*sys.argv[1:])
