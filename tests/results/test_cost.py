"""What a hunt counts against --max-live-tokens."""

import pytest

from stormproxy.replay.cassette import Cassette
from stormproxy.results.format import Cost
from stormproxy.session.records import Volatility
from tests.support.histories import calls, get, model, record

LONG_PROMPT = "word " * 800


def spent(*steps):
    return Cost().with_calls(calls(*steps)).live_tokens


def test_a_models_own_count_is_used():
    assert spent(model(says="Hello.", prompt=LONG_PROMPT, tokens=7), get("/orders")) == 7


def test_a_reply_with_no_count_is_estimated_by_size():
    step = model(says="word " * 400, prompt=LONG_PROMPT)
    assert spent(step) == pytest.approx(1500, abs=50)
    assert Cassette([record(step)], Volatility()).likely_tokens(record(step).request) == spent(step)


def test_a_call_that_a_fault_answered_costs_nothing():
    assert spent(model(prompt=LONG_PROMPT, fault="overloaded")) == 0
