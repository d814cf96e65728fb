"""Who may ask `stormproxy ui` for what, and what it says of paths that it cannot show."""

from pathlib import Path

import httpx
import pytest

from tests.support.proxy import stormproxy
from tests.support.traffic import Wire
from tests.support.viewer import viewer


def test_it_wants_its_token_and_its_own_origin(here):
    wire = Wire()
    wire.user("A private question").says("Hello.")
    with viewer(wire.save(here / "s.jsonl")) as served, httpx.Client(trust_env=False) as stranger:
        url = httpx.URL(served.url)
        assert url.host == "127.0.0.1"
        page = stranger.get(url)
        assert (page.status_code, page.headers["referrer-policy"]) == (200, "no-referrer")
        assert "private" not in page.text and "private" in served.api.get("overview").text
        for path in ("/", "/api/overview", "/api/story?id=c1", "/?token=wrong", "/?token=é", "/nothing"):
            assert stranger.get(url.join(path)).status_code == 401
        for headers in (
            {"origin": "http://127.0.0.1:1"},
            {"origin": "null"},
            {"host": f"site.test:{url.port}"},
        ):
            assert served.api.get("overview", headers=headers).status_code == 403
        assert served.api.get("overview", headers={"origin": f"http://127.0.0.1:{url.port}"}).is_success
        # With no proxy to watch, there is nothing that changes anything.
        assert served.api.delete("faults").status_code == 404
        for wrong in (
            "story?id=c9",
            "call?id=c1&number=7",
            "call?id=c1&number=x",
            "call?id=c1&number=0&run=clean",
            "exchange",
        ):
            assert "Choose one from the list" in served.api.get(wrong).text

        taken = stormproxy("ui", "s.jsonl", "--listen", f"127.0.0.1:{url.port}")
        assert (taken.returncode, "Choose another --listen" in taken.stderr) == (2, True)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("missing", "missing: cannot read it"),
        ("empty", "holds no results and no session"),
        ("notes.txt", "not stormproxy's results"),
        ("other.jsonl", "not a stormproxy session"),
    ],
)
def test_a_path_that_cannot_be_shown_is_refused(here, name, words):
    Path("empty").mkdir()
    for each in ("notes.txt", "other.jsonl"):
        Path(each).write_text("{}\n")
    done = stormproxy("ui", name)
    assert (done.returncode, done.stdout, words in done.stderr) == (2, "", True), done.stderr
