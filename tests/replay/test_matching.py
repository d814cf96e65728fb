"""What may differ between a request and its recording, and what may not."""

import json
import uuid
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stormproxy.replay.index import Index, Ports
from stormproxy.replay.responses import adapted
from stormproxy.session.records import RequestRecord, Volatility
from tests.support.histories import get, post, record
from tests.support.providers import request as conversation

THEN = datetime(2025, 3, 4, 10, 0, 0, tzinfo=UTC)


def indexed(*bodies, **volatility):
    index = Index(Volatility(**volatility))
    for body in bodies:
        index.add(record(post("/orders", body, time=THEN.isoformat())))
    return index


def asking(index, body):
    return index.shape_of(RequestRecord(method="POST", url="http://shop/orders", body=json.dumps(body)))


def matches(index, body):
    return next(index.matches(asking(index, body)), None)


@pytest.mark.parametrize(
    "said",
    [
        lambda moment: f"It is {moment.isoformat()}.",
        lambda moment: f"Now: {moment:%Y-%m-%d %H:%M:%S}\nBe brief.",
        lambda moment: f"Today is {moment:%A, %B %d, %Y}",
        lambda moment: moment.timestamp(),
        lambda moment: int(moment.timestamp() * 1000),
    ],
)
def test_the_time_of_sending_does_not_count_and_any_other_time_does(said):
    index = indexed({"text": said(THEN)})
    assert matches(index, {"text": said(datetime.now(UTC))})
    assert not matches(index, {"text": said(THEN.replace(day=9))})


@pytest.mark.parametrize(
    "form",
    [
        *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y%m%d", "%Y年%m月%d日", "%Y-%m-%d (%A)", "%a %Y-%m-%d"),
        *("%m/%d/%Y", "%d/%m/%Y", "%-m/%-d/%y", "%d.%m.%Y", "%d-%m-%Y", "%d-%b-%Y"),
        *("%a %b %d %Y", "%A, %d %B %Y", "%B %-dth, %Y", "the %-dth of %B, %Y", "%b. %-d", "%A"),
        *("%a %b %e %H:%M:%S %Y", "%a %b %e %H:%M:%S UTC %Y", "%a, %d %b %Y %H:%M:%S GMT"),
        *("%-m/%-d/%Y, %-I:%M:%S %p", "%B %d, %Y at %I:%M %p"),
    ],
)
def test_todays_date_matches_in_its_common_forms_and_another_day_does_not(form):
    def body(moment):
        return {"text": f"Today is {moment.strftime(form)}. Be brief."}

    # The recording is a few days old, so that its weekday is never today's.
    then = (now := datetime.now(UTC)) - timedelta(days=4, hours=3)
    index = Index(Volatility())
    index.add(record(post("/orders", body(then), time=then.isoformat())))
    assert matches(index, body(now))
    assert not matches(index, body(now - timedelta(days=2)))


@given(st.integers(0, 10**6), st.integers(0, 10**6), st.sampled_from([int, str, "Refund order A-{}.".format]))
def test_numbers_that_differ_never_match(first, second, form):
    assert bool(matches(indexed({"amount": form(first)}), {"amount": form(second)})) == (first == second)


def test_a_made_up_word_is_learned_at_its_own_place_alone_and_is_echoed_back():
    def body(session, order):
        return {"text": f"Session {session}. Refund order {order} today."}

    first, second, third, order = (str(uuid.uuid4()) for _ in range(4))
    index = indexed(body(first, order))
    assert not matches(index, body(second, order))
    index.learn_from(asking(index, body(second, order)), set())
    match = matches(index, body(third, order))
    assert not matches(index, body(third, uuid.uuid4()))

    echo = match.entry.exchange.response.model_copy(update={"body": f"for {first}"})
    assert (
        adapted(match.entry.exchange, echo, match.entry.exchange.request, match.changes).body
        == f"for {third}"
    )


@pytest.mark.parametrize("dialect", ["openai_chat", "openai_responses", "anthropic", "bedrock"])
def test_tool_call_ids_do_not_count_and_results_do(dialect):
    body = conversation(dialect, results=[("a", {"n": 1})])[1]
    index = indexed(body)
    assert matches(index, json.loads(json.dumps(body).replace("call_1", "other")))
    assert not matches(index, conversation(dialect, results=[("a", {"n": 2})])[1])


def test_parallel_results_may_come_in_any_order_but_not_for_the_wrong_call():
    def body(*results):
        calls = [{"id": name, "function": {"name": name}} for name in "ab"]
        answers = [{"role": "tool", "tool_call_id": name, "content": text} for name, text in results]
        return {"messages": [{"role": "assistant", "tool_calls": calls}, *answers]}

    index = indexed(body("a1", "b2"))
    assert matches(index, body("b2", "a1"))
    assert not matches(index, body("a2", "b1"))


def test_named_fields_patterns_and_idempotency_keys_do_not_count():
    index = indexed(
        {"meta": {"who": "x"}, "text": "mood: sad; hi"}, fields=("$.meta.who",), patterns=(r"mood: \w+",)
    )
    assert matches(index, {"meta": {"who": "y"}, "text": "mood: glad; hi", "idempotency_key": "k"})
    assert not matches(index, {"meta": {"who": "y"}, "text": "mood: glad; bye"})


def test_each_new_loopback_port_stands_for_one_recorded_port():
    index = Index(Volatility())
    for port in (1001, 1002):
        recorded = record(get("/orders"))
        index.add(
            recorded.model_copy(
                update={"request": RequestRecord(method="GET", url=f"http://127.0.0.1:{port}/x")}
            )
        )
    ports = Ports(index)
    assert [ports.recorded("GET", "127.0.0.1", port, "/x") for port in (7, 8, 7, 9)] == [1001, 1002, 1001, 9]
    assert Ports(index).recorded("GET", "shop.example", 7, "/x") == 7
