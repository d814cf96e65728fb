"""The proxy that the engine starts. It reads its settings from one line of input, and runs until that closes."""

import asyncio
import json
import sys
from pathlib import Path

import uvloop

from stormproxy.core.errors import UserError
from stormproxy.network.addresses import Address
from stormproxy.proxy.startup import begin_loading


async def _serve() -> None:
    begin_loading()
    from stormproxy.proxy.event_log import EventLog
    from stormproxy.proxy.settings import Settings

    given = json.loads(sys.stdin.readline())
    settings = Settings(
        seed=0,
        listen=Address(*given["listen"]),
        state_dir=given["state_dir"] and Path(given["state_dir"]),
        upstream_ca=given["upstream_ca"] and Path(given["upstream_ca"]),
        record=False,
    )
    try:
        # This import is inside the `try`, because it raises a UserError if the installed mitmproxy is unsupported.
        from stormproxy.proxy.service import ProxyServer

        async with ProxyServer(settings, EventLog(None)).running() as service:
            print(json.dumps({"control": service.control.url}), flush=True)
            await asyncio.to_thread(sys.stdin.read)
    except UserError as error:
        print(json.dumps({"error": str(error)}), flush=True)


if __name__ == "__main__":
    uvloop.run(_serve())
