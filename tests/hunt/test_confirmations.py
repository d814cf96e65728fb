"""Findings are shown while the hunt goes on, and the report is the same for it."""

import json
import signal
import subprocess
from pathlib import Path

import pytest

from tests.hunt.test_hunt import hunt, write_agent
from tests.support.proxy import STORMPROXY

pytestmark = pytest.mark.usefixtures("here")

# The sweep cannot end before the test lets it.
WAITS_FOR_THE_TEST = """
    def answer(prompt):
        try: return call("/orders")
        except OSError as error:
            if "401" in str(error): raise
        while not os.path.exists("go"): time.sleep(0.02)
        return "Sorry, I could not do that."
"""
FINDING = "  Found: The agent crashes when GET /orders goes wrong.\n"


@pytest.mark.parametrize("is_stopped", [False, True])
def test_a_finding_is_shown_during_the_sweep_and_stays_confirmed(backend, is_stopped):
    write_agent(backend, WAITS_FOR_THE_TEST, timeout="60s")
    command = [STORMPROXY, "hunt", "--fault", "auth_error,overloaded", "--json", "results.json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        earlier = list(iter(lambda: process.stdout.readline() or FINDING, FINDING))
        process.send_signal(signal.SIGINT) if is_stopped else Path("go").touch()
        later = process.stdout.readlines()
    stages = [line for line in earlier if line.startswith("Trying")]
    assert (stages, FINDING in later) == (["Trying each fault at each call…\n"], False)
    (finding,) = json.loads(Path("results.json").read_text())["findings"]
    assert (finding["confirmed"], Path(finding["file"]).exists()) == ([3, 3], True)


def test_a_finding_has_its_simplest_trial_although_another_was_confirmed_first(backend):
    code = """
        def answer(prompt):
            try: return call("/orders")
            except OSError as error:
                with open("503s", "a") as file: file.write("x" * ("503" in str(error)))
                while os.path.getsize("503s") < 3 and "503" not in str(error): time.sleep(0.02)
                raise
    """
    write_agent(backend, code, timeout="60s")
    done = hunt("auth_error", "overloaded")
    (finding,) = done.results["findings"]
    assert (finding["story"], finding["confirmed"]) == ("auth_error at GET /orders", [3, 3])
    assert done.stdout.count(FINDING) == 1


def test_confirming_ends_no_process_that_the_check_of_recovery_needs(backend):
    code = """
        def answer(prompt):
            with open("log", "a") as log:
                try: reply = call("/orders")
                except OSError: print("fault", os.getpid(), file=log); raise
                print("clean", os.getpid(), file=log)
            return reply
    """
    write_agent(backend, code)
    assert hunt("overloaded", more=("--concurrency", 2)).returncode == 1
    log = [line.split() for line in Path("log").read_text().splitlines()]
    first = next(at for at, (kind, _) in enumerate(log) if kind == "fault")
    assert ["clean", log[first][1]] in log[first:]
