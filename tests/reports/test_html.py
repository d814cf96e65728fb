"""The report, in a real browser."""

import json
import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

from tests.support.backend import whole
from tests.support.proxy import stormproxy
from tests.support.suites import command_agent, profile, run_suite

HOSTILE = '</script><!--<script>window.hit = 1</script><img src=x onerror="window.hit = 1">'
_QUIET = ("--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic")


@contextmanager
def opened(path, width):
    """With the page's own security policy switched off, so that the escaping is what is tested."""
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs Chromium on PATH")
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=program, args=_QUIET) as browser,
    ):
        for bypass in (True, False):
            page = browser.new_page(viewport={"width": width, "height": 800}, bypass_csp=bypass)
            page.requests = []
            page.on("request", lambda request, page=page: page.requests.append(request.url))
            page.goto(Path(path).absolute().as_uri())
            assert page.locator(".trial").count(), "the script did not run"
            if bypass:
                yield page


def test_users_text_stays_text_and_both_replies_are_shown(here, backend):
    backend.answer = whole(f"shipped {HOSTILE}".encode(), content_type="text/html")
    run_suite(
        command_agent(backend, "print(call('/<script>'))"),
        *("--out", "out"),
        golden_prompts=[HOSTILE],
        invariants=[{"type": "contains", "value": "shipped <", "id": HOSTILE}],
        profiles=[profile(HOSTILE, {"fault": "garbage"})],
    )
    with opened("out/report.html", 1200) as page:
        assert page.inner_text("h1").startswith("Fail")
        page.click(".map button.bad")
        panes = page.locator(".trial[open] .call[open] pre")
        panes.first.wait_for()
        real, given = panes.all_inner_texts()
        assert real.endswith(HOSTILE) and "shipped" not in given
        assert HOSTILE in page.inner_text(".finding")
        assert (page.evaluate("window.hit"), page.locator("img").count(), len(page.requests)) == (None, 0, 1)


def test_two_thousand_trials_can_be_searched_on_a_phone(here, backend):
    results = run_suite(command_agent(backend, "print(call('/o'))"), profiles=["api_outage"]).results
    results["trials"] = [
        trial
        | {
            "id": f"{trial['id']}-{number}",
            "prompt": f"Order number{number}x",
            "golden": f"Prompt {number % 50}",
        }
        for number in range(1000)
        for trial in results["trials"]
    ]
    Path("many.json").write_text(json.dumps(results))
    assert stormproxy("report", "many.json", "--min-score", 0, "--html", "many.html").returncode == 0
    with opened("many.html", 360) as page:
        assert page.locator(".trial").count() == 100
        page.fill("#search", "number777x crashed")
        assert page.inner_text("#count").startswith("1 of 2000")
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
