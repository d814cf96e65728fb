"""`stormproxy ui` as a process, and checks of a page in the browser."""

import signal
import subprocess
from contextlib import contextmanager

import httpx
from axe_playwright_python.sync_playwright import Axe

from tests.support.proxy import STORMPROXY

CLAIM = "I have refunded your order."
HOSTILE = '</script><!--<script>window.hit = 1</script><img src=x onerror="window.hit = 1">'


@contextmanager
def viewer(*arguments):
    """Gives the process, with its `url`, and `api` to ask it for data."""
    command = [STORMPROXY, "ui", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            process.url = process.stdout.readline().strip()
            assert process.url, process.stderr.read()
            url = httpx.URL(process.url)
            headers = {"authorization": f"Bearer {url.params['token']}"}
            with httpx.Client(
                base_url=url.join("/api/"), headers=headers, trust_env=False, timeout=30
            ) as api:
                process.api = api
                process.overview = lambda: api.get("overview").json()["overview"]
                yield process
        finally:
            process.send_signal(signal.SIGINT)
        assert (process.wait(20), "Traceback" in process.stderr.read()) == (0, False)


def assert_accessible(page):
    """By axe's rules, which include contrast. The page must also fit its window."""
    violations = Axe().run(page).response["violations"]
    assert [(each["id"], each["nodes"][0]["html"]) for each in violations] == []
    assert page.evaluate("document.documentElement.scrollWidth - innerWidth") <= 0
