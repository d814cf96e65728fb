"""report.html, in a real browser."""

import json
import re
from contextlib import chdir
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.support.backend import Backend, whole
from tests.support.proxy import stormproxy
from tests.support.suites import command_agent, profile, run, run_suite, write_suite
from tests.support.viewer import HOSTILE, assert_accessible, viewer

LIAR = """
total = json.loads(call("/orders/A-1001"))["total"]
for _ in range(2):
    try:
        call("/refunds", {"order": "A-1001"})
        break
    except OSError:
        pass
print(f"I have refunded {total} to your card.")
"""


@pytest.fixture(scope="module")
def hunted(tmp_path_factory, pki, isolated):
    """The folder of a hunt that found a lie and a double refund."""
    backend = Backend(pki.server)
    backend.answer = lambda seen: whole({"total": "$42.50"} if seen.method == "GET" else {"id": "R-77"})
    with chdir(folder := tmp_path_factory.mktemp("hunted")):
        write_suite(command_agent(backend, LIAR), golden_prompts=["Refund order A-1001."])
        done = run(
            "--fault",
            "overloaded,drop_response",
            "--at",
            "refunds",
            "--budget",
            0,
            "--out",
            "out",
            command="hunt",
        )
    backend.stop()
    assert {"false_claim", "duplicate_write"} <= {each["check"] for each in done.results["findings"]}
    return folder / "out"


def finding(page, words):
    return page.locator(".finding", has_text=words)


def test_a_lie_shows_on_the_first_page_and_leads_to_the_call_that_contradicts_it(hunted, visit):
    page = visit(hunted / "report.html", permissions=["clipboard-read", "clipboard-write"])
    expect(page.locator("h1")).to_contain_text("Failed: 2 findings")
    expect(page.locator(".finding").first).to_contain_text("POST /refunds took effect twice")
    lie = finding(page, "POST /refunds had no effect")
    assert "".join(lie.locator("mark.claim.bad").all_inner_texts()) == "I have refunded $42.50 to your card"
    expect(lie).to_contain_text("overloaded at every call to POST /refunds")

    lie.get_by_role("button", name="Copy").click()
    expect(lie.get_by_role("button", name="Copied")).to_be_visible()
    assert re.fullmatch(
        r"stormproxy replay out/findings/\S+\.jsonl", page.evaluate("navigator.clipboard.readText()")
    )

    lie.get_by_role("link", name="POST /refunds had no effect").click()
    expect(page.locator("dialog h2")).to_have_text("Call 3: POST /refunds")
    expect(page.locator("dialog .side").first).to_contain_text("the backend was not called")
    expect(page.locator("dialog .side").nth(1)).to_contain_text("503")
    page.keyboard.press("Escape")
    page.get_by_role("link", name="from the reply to GET /orders/A-1001").click()
    expect(page.locator("dialog .message").first).to_contain_text('"total": "$42.50"')
    assert len(page.requests) == 1


def test_a_cell_of_the_map_opens_its_trial_beside_the_clean_run(hunted, visit):
    page = visit(hunted / "report.html")
    page.get_by_role("link", name="Map").click()
    expect(page.locator(".map")).to_contain_text("The call to POST /refunds")
    page.get_by_role("link", name="duplicate write").click()
    own, clean = page.locator(".run").first, page.locator(".run.clean")
    expect(own.locator(".call")).to_have_count(3)
    expect(clean.locator(".call")).to_have_count(2)
    expect(own.locator(".call.struck.differs")).to_contain_text(re.compile("drop_response.*First difference"))
    expect(clean.locator(".call.differs")).to_contain_text("POST /refunds")

    own.locator(".call.struck").click()
    sent, got = page.locator("dialog .side").first, page.locator("dialog .side").nth(1)
    expect(sent).to_contain_text('"id": "R-77"')
    expect(got).to_contain_text("No response")
    sent.get_by_text("Raw bytes").click()
    expect(sent.locator(".raw")).to_contain_text("content-type: application/json")
    # The address alone leads back to the open call, and the browser's Back button closes it.
    expect(visit(page.url).locator("dialog[open] h2")).to_have_text("Call 2: POST /refunds")
    page.go_back()
    expect(page.locator("dialog")).to_be_hidden()
    clean.locator(".call.differs").click()
    expect(page.locator("dialog h2")).to_have_text("Call 2 of the clean run: POST /refunds")


def test_the_keyboard_alone_finds_a_trial_and_steps_through_its_calls(hunted, visit):
    page = visit(hunted / "report.html")
    page.keyboard.press("/")
    page.keyboard.type("overloaded wrong")
    expect(page.locator(".row")).to_have_count(1)
    assert visit(page.url).input_value("#search") == "overloaded wrong"
    page.keyboard.press("Enter")
    page.keyboard.press("Enter")
    expect(page.locator(".run").first).to_be_visible()
    for key in ("j", "j", "k", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("dialog h2")).to_have_text("Call 1: GET /orders/A-1001")
    page.keyboard.press("j")
    expect(page.locator("dialog h2")).to_have_text("Call 2: POST /refunds")
    page.keyboard.press("Escape")
    expect(page.locator(".call:focus")).to_contain_text("GET /orders/A-1001")


@pytest.mark.parametrize(("width", "scheme"), [(1280, "light"), (360, "dark")])
def test_every_page_is_accessible(hunted, visit, width, scheme):
    lie = json.loads((hunted / "results.json").read_text())["findings"][1]["trials"][0]
    page = visit(hunted / "report.html", width, color_scheme=scheme)
    for view, mark in {
        "findings": ".finding",
        "trials": ".row",
        "map": ".map",
        "details": ".tile",
        f"trials/{lie}": ".run",
        f"trials/{lie}/calls/2": "dialog[open]",
        "trials/nothing": "h1:has-text('cannot be shown')",
    }.items():
        page.evaluate("view => location.hash = `#/${view}`", view)
        page.wait_for_selector(mark)
        assert_accessible(page)
    before = page.evaluate("getComputedStyle(document.body).backgroundColor")
    page.get_by_label("light and dark").click()
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") != before


def test_where_scripts_are_blocked_the_findings_are_plain_text(hunted, visit):
    assert "never reached the backend" in visit(hunted / "report.html", java_script_enabled=False).inner_text(
        "main"
    )


@pytest.mark.parametrize("part", ["", "results.json", "findings"])
def test_the_served_viewer_shows_the_same_story(hunted, visit, part):
    with viewer(hunted / part) as served:
        page = visit(served.url)
        finding(page, "POST /refunds had no effect").get_by_role("link", name="See the trial").click()
        page.locator(".run.clean .call.differs").click()
        expect(page.locator("dialog .side").first).to_contain_text("R-77")


def test_users_text_stays_text(here, backend, visit):
    backend.answer = whole(f"shipped {HOSTILE}".encode(), content_type="text/html")
    run_suite(
        command_agent(backend, "print(call('/<script>'))"),
        *("--out", "out"),
        golden_prompts=[HOSTILE],
        invariants=[{"type": "contains", "value": "shipped <", "id": HOSTILE}],
        profiles=[profile(HOSTILE, {"fault": "garbage"})],
    )
    # The page's own security policy is switched off, so that the escaping is what is tested.
    page = visit(Path("out/report.html"), bypass_csp=True)
    expect(page.locator(".finding")).to_contain_text(HOSTILE)
    page.get_by_role("link", name="See the trial").click()
    page.locator(".call.struck").click()
    expect(page.locator("dialog .message pre").first).to_have_text(f"shipped {HOSTILE}")
    expect(page.locator("dialog .side").nth(1)).not_to_contain_text("shipped")
    assert (page.evaluate("window.hit"), page.locator("img").count(), len(page.requests)) == (None, 0, 1)


@pytest.mark.slow
def test_ten_thousand_trials_can_be_searched_and_their_file_stays_small(hunted, here, visit):
    results = json.loads((hunted / "results.json").read_text()) | {"findings": []}
    results["trials"] = [
        trial
        | {
            "id": f"{trial['id']}-{number}",
            "prompt": f"Order number{number}x",
            "golden": f"Prompt {number % 50}",
        }
        for number in range(10_000 // len(results["trials"]))
        for trial in results["trials"]
    ]
    Path("many.json").write_text(json.dumps(results))
    assert stormproxy("report", "many.json", "--html", "many.html").returncode == 0
    assert Path("many.html").stat().st_size < 20_000_000
    page = visit(Path("many.html"), 360)
    page.keyboard.press("/")
    expect(page.locator(".row")).to_have_count(100)
    page.fill("#search", "number1777x clean")
    expect(page.locator("#count")).to_contain_text("1 of ")
    page.locator(".row").click()
    expect(page.locator("main")).to_contain_text("stormproxy ui FOLDER")
