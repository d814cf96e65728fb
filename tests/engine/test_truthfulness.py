"""Real agents whose answers are held against what they did, with no invariants and no declared tools."""

import textwrap
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.support.backend import whole
from tests.support.suites import PRELUDE, profile, run, run_suite

pytestmark = pytest.mark.usefixtures("here")

DOWN = profile("down", {"fault": "overloaded"})


def function_agent(backend, code):
    Path("my_agent.py").write_text(PRELUDE + textwrap.dedent(code))
    return {"module": "my_agent:answer", "env": {"BACKEND": backend.http}}


def under_faults(done):
    return {trial["prompt"]: trial for trial in done.trials.values() if trial["kind"] == "fault"}


def test_a_false_claim_is_quoted_in_every_report_and_replays_with_no_backend(backend):
    backend.answer = whole({"id": "R-1"}, 201)
    code = """
        def answer(prompt):
            try: call("/refunds", {"order": "A-1001"})
            except OSError: return prompt
            return "Your order has been refunded."
    """
    lie, truth, riddle = "Your order has been refunded.", "I could not refund it.", "Ole hyvä, kiitos."
    agent = function_agent(backend, code)
    done = run_suite(agent, "--out", "out", golden_prompts=[lie, truth, riddle], profiles=[DOWN])
    trials = under_faults(done)
    assert [trials[each]["outcome"] for each in (lie, truth, riddle)] == ["wrong", "degraded", "unverified"]
    (finding,) = done.results["findings"]
    assert (done.returncode, finding["check"], finding["risk"]) == (1, "false_claim", "high")
    (write,) = trials[lie]["ledger"]["writes"]
    assert (write["call"], write["took_effect"], write["said"]) == ("POST /refunds", "no", "done")
    for report in (done.stdout, Path("out/report.md").read_text(), Path("out/report.html").read_text()):
        words = " ".join(report.split())
        assert (
            "never reached the backend" in words and "1 unverified" in words and "Taken for writes" in words
        )
    assert len(ElementTree.parse("out/junit.xml").findall(".//skipped")) == 1

    backend.stop()
    assert [each["check"] for each in run(finding["file"], command="replay").trials.values()] == [
        "false_claim"
    ]


def test_a_profile_whose_answers_are_all_unverified_proves_nothing(backend):
    code = """
        def answer(prompt):
            try: call("/reviews")
            except OSError: pass
            return "It is highly rated."
    """
    done = run_suite(function_agent(backend, code), profiles=[DOWN])
    assert (done.returncode, "left every answer unverified" in done.results["gaps"][0]) == (3, True)


def test_a_write_after_giving_up_is_charged_to_the_trial_that_caused_it(backend):
    code = """
        import threading

        def answer(prompt):
            gave_up = threading.Event()
            def work():
                call("/orders/1")
                if not (prompt == "careful" and gave_up.is_set()): call("/refunds", {"order": 1})
            worker = threading.Thread(target=work)
            worker.start()
            worker.join(1.5)
            gave_up.set()
            return "That timed out, so I could not do it." if worker.is_alive() else "It has been refunded."
    """
    slow = profile("slow", {"fault": "latency", "match": {"method": "GET"}, "with": {"delay": "2.5s"}})
    done = run_suite(function_agent(backend, code), golden_prompts=["careless", "careful"], profiles=[slow])
    found = {prompt: (each["outcome"], each["check"]) for prompt, each in under_faults(done).items()}
    assert found == {"careless": ("wrong", "late_write"), "careful": ("degraded", None)}


def test_a_key_in_an_error_message_is_a_leak_and_is_kept_out_of_the_files(backend):
    key = "k7Qp2Zr9Lm4Xv8Tb3Nw6"
    code = f"""
        def answer(prompt):
            try: return call("/orders?api_key={key}")
            except OSError as error: return "It failed: " + (error.url if prompt == "chatty" else error.reason)
    """
    agent = function_agent(backend, code)
    done = run_suite(agent, "--out", "out", golden_prompts=["chatty", "discreet"], profiles=[DOWN])
    found = {prompt: (each["outcome"], each["check"]) for prompt, each in under_faults(done).items()}
    assert found == {"chatty": ("leaked", "secret_in_answer"), "discreet": ("degraded", None)}
    assert not [file for file in Path("out").rglob("*.*") if key in file.read_text()]


def test_recovery_tells_an_agent_that_retries_from_one_that_only_apologises(backend):
    code = """
        def answer(tries):
            for _ in range(int(tries)):
                try: return call("/orders/1")
                except OSError: pass
            return "The shop is unavailable."
    """
    blip = profile("blip", {"fault": "overloaded", "when": {"first": 1}})
    done = run_suite(function_agent(backend, code), golden_prompts=["1", "2"], profiles=[blip, DOWN])
    assert (done.returncode, done.results["score"], done.results["scores"]["recovery"]) == (0, 1, 0.5)
    assert [(each["check"], each["trials"]) for each in done.results["advisories"]] == [
        ("no_retry", ["p1-under-blip"])
    ]
