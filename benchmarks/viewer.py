"""How soon the viewer shows a large run and a large session, and what an open page costs the proxy."""

import json
import shutil
import statistics
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import psutil
from playwright.sync_api import sync_playwright

from benchmarks.audit.scale import enlarge
from benchmarks.audit.staging import record
from benchmarks.proxy import load, servers

TRIALS, EXCHANGES, ROUNDS = 10_000, 100_000, 5


@contextmanager
def _viewer(folder, *arguments):
    command = [servers.BIN / "stormproxy", "ui", *map(str, arguments)]
    with subprocess.Popen(
        command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as process:
        try:
            yield process.stdout.readline().strip(), psutil.Process(process.pid)
        finally:
            process.terminate()


def _seconds(page, action, wanted):
    began = time.monotonic()
    action()
    page.wait_for_selector(wanted, timeout=600_000)
    return f"{time.monotonic() - began:.2f} s"


def _browse(page, words):
    """The times to list, to search and to open one."""
    listing = _seconds(page, lambda: page.keyboard.press("/"), ".row")
    search = _seconds(page, lambda: page.fill("#search", words), f".row:first-child:has-text('{words}')")
    return f"the list {listing}, a search {search}, a story {_seconds(page, page.locator('.row').first.click, '.call')}"


def _large_run(folder, page):
    """The demo's trials, repeated under other names."""
    subprocess.run(
        [servers.BIN / "stormproxy", "demo", "--out", "demo"],
        cwd=folder,
        check=True,
        stdout=subprocess.DEVNULL,
    )
    results = json.loads((folder / "demo/hunt/results.json").read_text())
    own = results["trials"]
    results["trials"] = own + [
        own[number % len(own)]
        | {"id": f"t{number}", "prompt": f"Order {number}x", "golden": f"Prompt {number % 50}"}
        for number in range(TRIALS - len(own))
    ]
    (folder / "large.json").write_text(json.dumps(results))
    began = time.monotonic()
    with _viewer(folder, "large.json") as (url, _):
        _seconds(page, lambda: page.goto(url), ".finding")
        print(
            f"{TRIALS:,} trials, served: first page {time.monotonic() - began:.1f} s, {_browse(page, '9777x')}"
        )
    command = [servers.BIN / "stormproxy", "report", "large.json", "--html", "large.html"]
    subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
    opening = _seconds(page, lambda: page.goto((folder / "large.html").as_uri()), ".finding")
    size = (folder / "large.html").stat().st_size / 1e6
    print(
        f"{TRIALS:,} trials, in a file of {size:.0f} MB: first page {opening}, {_browse(page, 'Order 1')}",
        flush=True,
    )


def _large_session(folder, page):
    record(folder, 300)
    enlarge(folder / "session.jsonl", folder / "large.jsonl", EXCHANGES)
    began = time.monotonic()
    with _viewer(folder, "large.jsonl") as (url, process):
        _seconds(page, lambda: page.goto(url), "nav a")
        print(f"{EXCHANGES:,} exchanges: first page {time.monotonic() - began:.1f} s, {_browse(page, 'A-')}")
        page.keyboard.press("1")
        page.wait_for_selector("h1:has-text('Failed')", timeout=600_000)
        memory = process.memory_info().rss / 1e6
        print(
            f"  all judged after {time.monotonic() - began:.0f} s, in {memory:.0f} MB; then {_browse(page, 'A-')}",
            flush=True,
        )


def _open_page(folder, http, page):
    rates = {False: [], True: []}
    with servers.stormproxy(folder) as proxy:
        for _ in range(ROUNDS):
            rates[False].append(load.wrk(folder, http, proxy.port, 32, 3)[0])
            with _viewer(folder, "--control", f"127.0.0.1:{proxy.control}") as (url, _):
                _seconds(page, lambda url=url: page.goto(url), "form")
                rates[True].append(load.wrk(folder, http, proxy.port, 32, 3)[0])
                page.goto("about:blank")
        proxy.assert_all_recorded()
    without, watched = (statistics.median(rates[each]) for each in (False, True))
    print(
        f"Requests/s: {without:,.0f} with no viewer, {watched:,.0f} with a live page open: {watched / without:.2f}",
        flush=True,
    )


with (
    tempfile.TemporaryDirectory() as scratch,
    servers.nginx(Path(scratch)) as (port, _),
    sync_playwright() as playwright,
    playwright.chromium.launch(executable_path=shutil.which("chromium")) as browser,
):
    _open_page(Path(scratch), port, browser.new_page())
    _large_run(Path(scratch), browser.new_page())
    _large_session(Path(scratch), browser.new_page())
