import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

_QUIET = ("--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic")

expect.set_options(timeout=30_000)


# Playwright runs an event loop in this thread, so it must end before another module's tests start theirs.
@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs Chromium on PATH")
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=program, args=_QUIET) as running,
    ):
        yield running


@pytest.fixture
def visit(browser):
    """Opens a URL or a file. The test fails if the page's script does."""
    pages, errors = [], []

    def open_page(target, width=1280, **options):
        page = browser.new_page(viewport={"width": width, "height": 800}, **options)
        pages.append(page)
        page.requests = []
        page.on("request", lambda request: page.requests.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(target if isinstance(target, str) else target.absolute().as_uri())
        return page

    yield open_page
    for page in pages:
        page.close()
    assert errors == []
