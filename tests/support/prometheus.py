"""A real Prometheus that scrapes one proxy."""

import json
import shutil
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import pytest

from stormproxy.network.addresses import free_port

needs_prometheus = pytest.mark.skipif(not shutil.which("prometheus"), reason="Prometheus is not installed")


@contextmanager
def prometheus(control_url):
    """Gives a function from a query to its series. Its `url` is the server's."""
    job = {"job_name": "stormproxy", "static_configs": [{"targets": [control_url.removeprefix("http://")]}]}
    address = f"127.0.0.1:{free_port()}"

    def query(expression):
        with suppress(httpx.TransportError):
            response = client.get(f"http://{address}/api/v1/query", params={"query": expression})
            if response.status_code != 503:
                return response.raise_for_status().json()["data"]["result"]
        return []

    query.url = f"http://{address}"
    with tempfile.TemporaryDirectory() as folder, httpx.Client(trust_env=False, verify=False) as client:
        Path(folder, "config.yml").write_text(
            json.dumps({"global": {"scrape_interval": "200ms"}, "scrape_configs": [job]})
        )
        command = [
            "prometheus",
            "--config.file=config.yml",
            "--storage.tsdb.path=data",
            f"--web.listen-address={address}",
        ]
        with subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL) as process:
            try:
                yield query
            finally:
                process.kill()
