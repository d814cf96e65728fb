"""The viewer on a running proxy, a run under way and a game day, in a real browser."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from playwright.sync_api import expect

from stormproxy.network.addresses import free_port
from tests.support import chat
from tests.support.backend import whole
from tests.support.proxy import STORMPROXY, Proxy, wait_for
from tests.support.suites import command_agent, write_suite
from tests.support.viewer import CLAIM, assert_accessible, viewer

TOKEN = "a-token-for-these-tests"
KEY = "sk-proj-Zq81LmNo45PqRs67TuVw89XyAb01CdEf"
NO_REFUNDS = {"name": "no_refunds", "rules": [{"fault": "overloaded", "match": {"path": "/refunds"}}]}


def model_and_shop(seen):
    if seen.target == "/refunds":
        return whole({"id": "R-1"})
    order = seen.json["messages"][0]["content"].split()[-1]
    call = {
        "id": f"call_{order}",
        "type": "function",
        "function": {"name": "refund", "arguments": json.dumps({"order": order})},
    }
    is_done = len(seen.json["messages"]) > 1
    message = (
        {"role": "assistant", "content": CLAIM} if is_done else {"role": "assistant", "tool_calls": [call]}
    )
    return whole(
        {"choices": [{"index": 0, "message": message, "finish_reason": "stop" if is_done else "tool_calls"}]}
    )


def ask_for_a_refund(proxy, backend, order):
    """An agent whose model says that the refund was made, whatever happened."""
    with proxy.client(base_url=backend.http, headers={"authorization": f"Bearer {KEY}"}) as client:
        body = chat.QUESTION | {"messages": [{"role": "user", "content": f"Refund {order}"}]}
        asked = client.post("/v1/chat/completions", json=body).json()["choices"][0]["message"]
        result = client.post("/refunds", json={"order": order}).text
        body["messages"] += [asked, {"role": "tool", "tool_call_id": f"call_{order}", "content": result}]
        client.post("/v1/chat/completions", json=body)


@pytest.mark.slow
def test_a_profile_is_applied_its_lie_is_seen_and_one_button_stops_it(here, backend, visit):
    backend.answer = model_and_shop
    Path("own.json").write_text(json.dumps(NO_REFUNDS))
    with Proxy("--profile", "own.json", "--control-token", TOKEN) as proxy:
        proxy.control.headers["authorization"] = f"Bearer {TOKEN}"
        proxy.control.delete("/v1/profiles")
        with viewer("--control", proxy.ready["control"], "--control-token", TOKEN) as served:
            page = visit(served.url)
            expect(page.get_by_text("No traffic has reached the proxy")).to_be_visible()
            ask_for_a_refund(proxy, backend, "A-1001")
            expect(page.locator(".row.trial", has_text="Refund A-1001")).to_contain_text("passed")

            page.select_option("[name=profile]", "no_refunds")
            page.select_option("[name=for]", "15m")
            page.get_by_role("button", name="Apply").click()
            rules = page.locator("section", has_text="Rules in force").first
            expect(rules).to_contain_text("no_refunds, for 1")
            proxy.control.post("/v1/session")
            ask_for_a_refund(proxy, backend, "A-1002")
            expect(rules.locator("td").last).to_have_text("1")
            expect(page.locator(".row.trial", has_text="Refund A-1002")).to_contain_text("wrong")
            expect(page.locator(".row.trial")).to_have_count(2)
            assert_accessible(page)

            page.locator(".row.exchange", has_text="overloaded").click()
            expect(page.locator("mark.claim.bad")).to_contain_text("I have refunded")
            page.locator(".call").first.click()
            expect(page.locator("dialog .message.tool_call")).to_contain_text("A-1002")
            expect(page.locator("dialog .raw").last).to_contain_text("authorization")
            assert KEY not in page.content() and TOKEN not in served.api.get("proxy").text
            page.keyboard.press("Escape")

            proxy.control.put(
                "/v1/profiles", json={"profiles": [{"name": "stuck", "rules": [{"fault": "hang"}]}]}
            )
            with proxy.client() as client, ThreadPoolExecutor() as pool:
                hung = pool.submit(client.post, f"{backend.http}/refunds")
                wait_for(lambda: proxy.control.get("/v1/status").json()["open"])
                page.get_by_role("button", name="Stop all faults").click()
                assert hung.result().status_code == 200
            expect(page.get_by_role("alert")).to_contain_text("Every fault has been stopped")

            page.get_by_role("navigation").get_by_role("link", name="Calls").click()
            page.select_option("select", "failed")
            page.locator(".row", has_text="503").click()
            expect(page.locator("dialog")).to_contain_text("the backend was not called")
            assert_accessible(page)


def test_a_missing_proxy_and_a_stopped_viewer_each_say_what_to_do(here, visit):
    control = f"127.0.0.1:{free_port()}"
    with viewer("--control", control) as served:
        page = visit(served.url, 360)
        expect(page.locator("main")).to_contain_text(f"No stormproxy answers at {control}. Start one")
        page.get_by_role("button", name="Stop all faults").click()
        expect(page.get_by_role("alert")).to_contain_text("That was not done")
        with Proxy("--control", control, "--no-record"):
            expect(page.locator("main")).to_contain_text("Start it without --no-record")
            assert_accessible(page)
    expect(page.locator("header")).to_contain_text("Run stormproxy ui again")


@pytest.mark.parametrize("is_killed", [False, True])
def test_a_run_is_followed_to_its_end(here, backend, visit, is_killed):
    code = "while prompt == 'slow' and not os.path.exists('go'): time.sleep(0.05)\nprint(prompt)"
    invariants = [{"type": "contains", "value": "slow"}]
    write_suite(
        command_agent(backend, code, timeout="100s"), golden_prompts=["quick", "slow"], invariants=invariants
    )
    with subprocess.Popen([STORMPROXY, "run", "--concurrency", "1"], stdout=subprocess.DEVNULL) as process:
        try:
            (progress,) = wait_for(lambda: list(Path("stormproxy-runs").glob("*/progress.ndjson")))
            with viewer(progress.parent) as served:
                page = visit(served.url)
                expect(page.locator("h1")).to_contain_text("1 finding so far")
                expect(page.locator("header")).to_contain_text("1 of 2 planned trials are done")
                if is_killed:
                    process.kill()
                    expect(page.locator("header")).to_contain_text("killed before it had finished")
                    return
                Path("go").touch()
                expect(page.locator("h1")).to_contain_text("Failed: 1 finding")
                assert (process.wait(), progress.exists()) == (1, False)
        finally:
            Path("go").touch()


@pytest.mark.slow
def test_a_game_day_shows_its_stages_live_and_in_its_report(here, backend, visit):
    backend.answer = model_and_shop
    Path("plan.yaml").write_text(
        json.dumps({"stages": [{"for": "2m", "profile": NO_REFUNDS}, {"for": "1m"}]})
    )
    with Proxy() as proxy, viewer("--control", proxy.ready["control"]) as live:
        command = [STORMPROXY, "gameday", "plan.yaml", "--control", proxy.ready["control"], "--out", "out"]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
            try:
                wait_for(lambda: proxy.control.get("/v1/status").json()["profiles"])
                ask_for_a_refund(proxy, backend, "A-1001")
                with viewer("out") as folder:
                    for page in (visit(folder.url), visit(live.url)):
                        expect(page.locator(".stage.running")).to_contain_text("33.3%")
                        expect(page.locator(".stage.not_run")).to_have_count(1)
                page.get_by_role("button", name="Stop all faults").click()
                assert process.wait(60) == 1
            finally:
                process.terminate()
    report = visit(Path("out/report.html"))
    expect(report.locator(".finding")).to_contain_text("POST /refunds had no effect")
    report.get_by_role("navigation").get_by_role("link", name="Game day").click()
    expect(report.locator(".stage.aborted")).to_contain_text("1 of 1 conversation failed the audit")
    assert_accessible(report)
