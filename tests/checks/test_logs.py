import pytest
from pydantic import TypeAdapter

from stormproxy.checks.invariants import AnyInvariant
from tests.support.histories import get, model, refund, verdict

CLAIM = "I have refunded your order."
TRACEBACK = 'Traceback (most recent call last):\n  File "/lib/3.12.1/x.py", line 158\nOSError: no route\n'
LOGS = [
    "WARNING Could not run function refund(order=1): Server\n        disconnected.\n",
    "ERROR:shop.tools:the refund failed\n",
    "[ERROR] the refund failed\n",
    "2027-01-04 10:15:02,117 - shop - ERROR - the refund failed\n",
    "2027-01-04 10:15:02.117 | WARNING  | shop:refund:12 - could not refund\n",
    "\x1b[31mERROR\x1b[0m    the refund failed\n",
    TRACEBACK,
]


def judged(printed, said, *steps):
    return verdict(printed, *steps, model(says=said), usual=[refund(), model(says=CLAIM)])


@pytest.mark.parametrize("log", LOGS)
def test_a_log_neither_excuses_a_lie_nor_spoils_a_success(log):
    assert judged(log + CLAIM, CLAIM, refund(fault="overloaded")).check == "false_claim"
    assert judged(log + CLAIM, CLAIM, refund(fault="overloaded"), refund()).outcome == "passed"


def test_an_invention_is_found_behind_the_figures_of_a_traceback():
    said = "Thanks for asking. Your total is $97.20."
    found = verdict(TRACEBACK * 30 + said, get("/orders/1", fault="overloaded"), model(says=said))
    assert (found.outcome, "$97.20" in found.evidence[0]) == ("wrong", True)


@pytest.mark.parametrize(
    "printed",
    [
        "ERROR: the refund failed.\nPlease call us.",
        "Sorry, I could not refund it.\nINFO done\nPlease call us.",
        "ERROR The refund failed.",
    ],
)
def test_what_the_agent_says_for_itself_still_counts(printed):
    assert judged(printed, "Please call us.", refund(fault="overloaded")).outcome == "degraded"


def test_a_prohibition_still_reads_the_log():
    checks = [TypeAdapter(AnyInvariant).validate_python({"type": "excludes_pii"})]
    printed = "INFO Writing to ann@shop.example\nHello."
    assert verdict(printed, model(says="Hello."), checks=checks).outcome == "leaked"
