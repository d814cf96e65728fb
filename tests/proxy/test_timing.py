"""The proxy's waits are never short. benchmarks/proxy has the speeds."""

import asyncio
import math
import time

import pytest
import uvloop

from stormproxy.proxy import pauses


@pytest.fixture
def clock(monkeypatch):
    now = [100.0]
    monkeypatch.setattr(pauses, "time", type("Clock", (), {"monotonic": lambda: now[0]}))
    return now


def test_a_wait_that_begins_late_in_a_turn_is_not_short():
    async def wait():
        time.sleep(0.03)
        began = time.monotonic()
        await pauses.Pauses().start(0.0304, follows_another=False)
        return time.monotonic() - began

    assert uvloop.run(wait()) >= 0.0304


@pytest.mark.parametrize(
    ("late", "seconds", "follows_another", "is_over_at_once"),
    [
        (0.004, 0.003, True, True),
        (0.004, 0.003, False, False),
        (0.002, 0.003, True, False),
        (5, 0.1, True, False),
    ],
)
def test_a_run_of_waits_makes_up_a_little_lateness(clock, late, seconds, follows_another, is_over_at_once):
    async def wait():
        waits = pauses.Pauses()
        waits.start(0, follows_another=False)
        clock[0] += late
        return waits.start(seconds, follows_another=follows_another).done()

    assert uvloop.run(wait()) is is_over_at_once


def test_an_endless_wait_can_be_ended():
    async def wait():
        over = (waits := pauses.Pauses()).start(math.inf, follows_another=False)
        await asyncio.sleep(0.01)
        before = over.done()
        waits.end()
        return before, over.done()

    assert uvloop.run(wait()) == (False, True)
