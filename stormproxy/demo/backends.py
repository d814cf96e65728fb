"""Serves the stand-ins over HTTPS, on loopback, under a throwaway authority."""

import asyncio
import signal
import ssl
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from aiohttp import web

from stormproxy.demo.model import chat_completions
from stormproxy.demo.shop import Shop
from stormproxy.network.addresses import ANY_PORT
from stormproxy.network.certificates import create_authority, issue
from stormproxy.network.environment import shell_exports


@dataclass(frozen=True)
class Backends:
    model_url: str
    shop_url: str
    authority: Path
    database: Path

    @property
    def agent_variables(self) -> dict[str, str]:
        return {"OPENAI_BASE_URL": self.model_url, "OPENAI_API_KEY": "stand-in", "SHOP_URL": self.shop_url}


@asynccontextmanager
async def stand_ins() -> AsyncIterator[Backends]:
    with tempfile.TemporaryDirectory(prefix="stormproxy-demo-") as name:
        authority, folder = create_authority("stormproxy stand-ins"), Path(name)
        shop, app = Shop(folder / "shop.db"), web.Application(client_max_size=64 * 1024 * 1024)
        app.add_routes([web.post("/v1/chat/completions", chat_completions), *shop.routes()])
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
        await runner.setup()
        (folder / "ca.pem").write_bytes(authority.certificate_pem)
        (folder / "server.pem").write_bytes(issue(authority, "127.0.0.1", "localhost").private_pem)
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        tls.load_cert_chain(folder / "server.pem")
        try:
            for _ in range(2):
                await web.TCPSite(runner, *ANY_PORT, ssl_context=tls).start()
            model_url, shop_url = (f"https://{host}:{port}" for host, port in runner.addresses)
            yield Backends(f"{model_url}/v1", shop_url, folder / "ca.pem", folder / "shop.db")
        finally:
            await runner.cleanup()
            shop.close()


async def serve_backends() -> None:
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    async with stand_ins() as backends:
        variables = backends.agent_variables | {
            "SHOP_DB": str(backends.database),
            "STORMPROXY_UPSTREAM_CA": str(backends.authority),
        }
        heading = "# A scripted model and shop are running until Ctrl-C. In another shell:"
        print(heading, *shell_exports(variables), sep="\n", flush=True)
        await stop.wait()
